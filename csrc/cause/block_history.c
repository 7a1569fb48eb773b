#include "cause/block_history.h"

#include "log/line.h"

enum { FRAMES_MAX = 256 };

/* Reads "    #1 0x55af85a7f20f in ...". Returns the rest of the line, or NULL. */
static const char *read_frame_line(const char *line, uint64_t *address)
{
    uint64_t number;
    const char *at = skip_spaces(line);
    return take_word(&at, "#") && take_decimal(&at, &number) && take_word(&at, " 0x") &&
                   take_hex(&at, address)
               ? at
               : NULL;
}

/* A symbolised report has a line for each inlined call, all with one address. A recursion repeats
 * the address too, but then the first of those lines comes again. */
static void read_stack(const Dump *dump, const char *heading, Stack *stack)
{
    const char *first = "", *rest;
    uint64_t address, previous = 0;
    for (const char *line = strchr(heading, '\n');
         line && (rest = read_frame_line(line + 1, &address)); line = strchr(rest, '\n')) {
        if (address == previous && strncmp(rest, first, strcspn(first, "\n") + 1) != 0)
            continue;
        /* It follows frame pointers, and goes astray in code that has none. */
        if (!dump_is_code(dump, address) || stack->frames.count == FRAMES_MAX)
            return;
        first = rest;
        previous = address;
        /* It prints an address within the call, one unit before the return address. */
        VEC_ADD(&stack->frames, (StackFrame){address + dump->arch->instruction_alignment,
                                             .trust = TRUST_FRAME_POINTER});
    }
}

static void read_event(Analysis *analysis, const char *thread, Stack *stack, BlockEvent *event)
{
    if (!thread || stack->frames.count)
        return;
    read_stack(analysis->process.dump, thread, stack);
    if (stack->frames.count)
        event->thread =
            arena_strndup(&analysis->report.arena, thread, strspn(thread, "T0123456789"));
}

void read_block_history(Analysis *analysis, const char *report)
{
    CrashReport *crash = &analysis->report.crash;
    read_event(analysis, after(report, "freed by thread "), &analysis->freeing, &crash->freed);
    read_event(analysis, after(report, "allocated by thread "), &analysis->allocating,
               &crash->allocated);
}
