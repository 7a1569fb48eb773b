/* Both libraries format a line in a buffer that their LogMessage points to. Its layout changes
 * between releases, so the line is found by its shape: `F0102 08:59:27.804265 103 a.cc:7] text`. */
#include "analysis/fatal_log.h"

#include <ctype.h>
#include <stdio.h>

enum { STACK_SEARCHED = 8 << 10, BUFFER_SEARCHED = 32 << 10, BUFFERS_MAX = 64, MESSAGE_MAX = 4096 };

/* `bytes` is a copy of the memory at `address`, with a NUL after `size`. */
static const char *find_line(Dump *dump, uint64_t address, const char *bytes, size_t size,
                             Arena *arena)
{
    for (const char *at = bytes; (at = memchr(at, 'F', size - (size_t)(at - bytes))); at++) {
        int prefix = 0;
        if (isdigit((unsigned char)at[1]))
            (void)sscanf(at, "F%*[0-9] %*[0-9]:%*[0-9]:%*[0-9.] %*[0-9] %*[^]\n]]%n", &prefix);
        if (prefix && at[prefix] == ' ') {
            const char *text = at + prefix + 1;
            size_t length = min_u64(strcspn(text, "\n"), MESSAGE_MAX), before = at - bytes;
            read_log_add(dump->passed_over, address, before);
            read_log_add(dump->copied, address + before, prefix + length + 2);
            return arena_strndup(arena, text, length);
        }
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
        if (frame->role == ROLE_MACHINERY && frame->source.function &&
            strstr(frame->source.function, "::LogMessage"))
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
    AUTO_FREE char *bytes = stack ? malloc(BUFFER_SEARCHED + 1) : NULL;
    const char *message = NULL;
    size_t searched = 0;
    for (uint64_t at = sp; bytes && !message && at - sp < STACK_SEARCHED && searched < BUFFERS_MAX;
         at += dump->arch->word) {
        uint64_t pointer = dump_peek_word(dump, at);
        const Segment *target = dump_segment_at(dump, pointer);
        if (!target || target == stack || !(target->flags & PF_W))
            continue;
        size_t size = dump_peek(dump, pointer, bytes, BUFFER_SEARCHED);
        bytes[size] = '\0';
        message = find_line(dump, pointer, bytes, size, arena);
        searched++;
    }
    return message;
}
