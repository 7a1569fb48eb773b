/* Both libraries format a line in a buffer that their LogMessage points to. */
#include "cause/fatal_log.h"

#include "layout/fatal_line.h"

enum { STACK_SEARCHED = 8 << 10, BUFFERS_MAX = 64 };

/* A slim core has the line, but not what lies between it and the buffer's start. */
static const char *line_in_buffer(Dump *dump, const Segment *part, uint64_t buffer, char *bytes,
                                  Arena *arena)
{
    uint64_t end = buffer + FATAL_LINE_REACH;
    for (; part <= VEC_LAST(&dump->segments) && part->start < end; part++) {
        uint64_t address = max_u64(buffer, part->start);
        size_t size = dump_peek(dump, address, bytes, min_u64(end - address, FATAL_LINE_REACH));
        FatalLine line;
        if (fatal_line_find(bytes, size, &line)) {
            read_log_add(dump->copied, address + line.start,
                         min_u64(line.end + 1, size) - line.start);
            return arena_strndup(arena, bytes + line.text, line.end - line.text);
        }
        if (address + size == end)
            break;
    }
    return NULL;
}

/* The stack pointer in the outermost of the library's frames, or 0. The LogMessage is just above.
 */
static uint64_t logging_frame(const ThreadReport *thread)
{
    uint64_t sp = 0;
    VEC_EACH (frame, &thread->frames) {
        if (frame->role == ROLE_USER && sp)
            break;
        if (frame->role == ROLE_MACHINERY && frame->function &&
            strstr(frame->function, "::LogMessage"))
            sp = thread->stack->frames.items[frame->physical].sp;
    }
    return sp;
}

const char *fatal_log_message(Process *process, const ThreadReport *thread, Arena *arena)
{
    return fatal_line_above(process, logging_frame(thread), arena);
}

const char *fatal_line_above(Process *process, uint64_t sp, Arena *arena)
{
    Dump *dump = process->dump;
    const Segment *stack = sp ? dump_segment_at(dump, sp) : NULL;
    AUTO_FREE char *bytes = stack ? allocated(malloc(FATAL_LINE_REACH)) : NULL;
    const char *message = NULL;
    size_t searched = 0;
    for (uint64_t at = sp; bytes && !message && at - sp < STACK_SEARCHED && searched < BUFFERS_MAX;
         at += dump->arch->word) {
        uint64_t pointer = dump_peek_word(dump, at);
        const Segment *target = dump_segment_at(dump, pointer);
        if (!target || target == stack || !(target->flags & PF_W))
            continue;
        message = line_in_buffer(dump, target, pointer, bytes, arena);
        searched++;
    }
    return message;
}
