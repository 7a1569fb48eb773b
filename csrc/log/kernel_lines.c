#include "log/kernel_lines.h"

#include <signal.h>

enum { STACK_REACH = 4096 };

/* "NAME[OFFSET,START+SIZE]"; older kernels leave out the offset. */
static void read_mapping(LogTrace *trace, LogFrame *frame, const char *name)
{
    const char *open = strrchr(name, '['), *at = open;
    uint64_t first, start, size;
    if (!open || !take_word(&at, "[") || !take_hex(&at, &first))
        return;
    bool has_offset = take_word(&at, ",") && take_hex(&at, &start);
    if (!take_word(&at, "+") || !take_hex(&at, &size) ||
        !(frame->module = arena_strndup(&trace->arena, name, (size_t)(open - name))))
        return;
    frame->base = has_offset ? FROM_FILE_START : FROM_CODE_MAPPING;
    frame->offset = has_offset ? first : 0;
    start = has_offset ? start : first;
    trace->mapping = (Range){start, start + size};
}

static bool read_fault(Scanner *scanner)
{
    static const struct {
        const char *words;
        int signal, code;
    } faults[] = {
        {"]: segfault at ", SIGSEGV, FAULT_CODE_UNKNOWN},
        {"] general protection", SIGSEGV, SI_KERNEL},
        {"] trap stack segment", SIGBUS, SI_KERNEL},
        {"] trap divide error", SIGFPE, FPE_INTDIV},
        {"] trap invalid opcode", SIGILL, ILL_ILLOPN},
        {"] trap int3", SIGTRAP, SI_KERNEL},
    };
    const char *text = scanner->line.text, *at = NULL;
    size_t kind = 0;
    while (kind < COUNT_OF(faults) && !(at = strstr(text, faults[kind].words)))
        kind++;
    const char *open = at ? memrchr(text, '[', (size_t)(at - text)) : NULL, *body = open;
    uint64_t pc;
    if (!open || !(hex_after(at, " ip ", &pc) || hex_after(at, " ip:", &pc)))
        return false;
    while (body > text && body[-1] != ' ' && body[-1] != '"')
        body--;
    LogTrace *trace = begin_trace(scanner, LOG_KERNEL, 0, body);
    LogFrame *frame = add_frame(scanner, trace, body);
    if (!frame)
        return true;
    trace->is_cut = true;
    frame->address = pc;
    frame->kind = ADDRESS_EXACT;
    trace->program = arena_strndup(&trace->arena, body, (size_t)(open - body));
    int_after(open, "[", &trace->tid);
    trace->signal = faults[kind].signal;
    trace->code = faults[kind].code;
    trace->has_code = true;
    trace->has_address = trace->code != SI_KERNEL;
    trace->address = pc;
    if (hex_after(at, "segfault at ", &trace->address) && hex_after(at, " sp ", &trace->sp))
        trace->is_overflow = trace->address != pc &&
                             trace->address - trace->sp + STACK_REACH < (uint64_t)2 * STACK_REACH;
    const char *name = after(at, " in ");
    if (name)
        read_mapping(trace, frame, name);
    if (trace->signal == SIGTRAP) { /* the ip is past the int3, maybe in the next function */
        frame->address--;
        frame->offset -= frame->base == FROM_FILE_START;
    }
    return true;
}

/* "Code: 48 8b <c7> 00": the bytes around the faulting instruction, which is marked. */
static bool read_code(Scanner *scanner)
{
    const char *at = after(scanner->line.text, "Code:");
    LogTrace *trace = at ? trace_of(scanner, LOG_KERNEL, 0) : NULL;
    if (!trace)
        return false;
    bool marked = false;
    for (uint64_t byte; trace->bytes_count < CODE_BYTES_MAX && take_word(&at, " ");) {
        if (take_word(&at, "<")) {
            trace->bytes_before =
                trace->bytes_count - (trace->signal == SIGTRAP && trace->bytes_count);
            marked = true;
        }
        if (!take_hex(&at, &byte))
            break;
        take_word(&at, ">");
        trace->bytes[trace->bytes_count++] = (uint8_t)byte;
    }
    if (!marked)
        trace->bytes_count = 0;
    end_trace(scanner, trace);
    return true;
}

bool read_kernel_line(Scanner *scanner)
{
    return (strstr(scanner->line.text, " ip") && read_fault(scanner)) || read_code(scanner);
}
