#include "log/glog_lines.h"

#include <signal.h>

#include "base/text.h"
#include "log/last_words.h"

enum { LOWEST_CODE = 4096 };

/* glog prints "Aborted at" and the PC ahead of the signal; Abseil prints the signal first. */
static LogTrace *trace_for_header(Scanner *scanner, const char *body, bool is_signal)
{
    uint64_t writer = line_writer(&scanner->line, body);
    LogTrace *trace = trace_of(scanner, LOG_GLOG, writer);
    size_t count = trace ? trace->frames.count : 0;
    bool only_pc = count == 1 && trace->frames.items[0].kind == ADDRESS_EXACT;
    bool goes_on =
        trace && (is_signal ? !trace->from_signal_handler && (!count || only_pc) : !count);
    return goes_on ? trace : begin_trace(scanner, LOG_GLOG, writer, body);
}

static void read_signal(LogTrace *trace, int number, const char *text)
{
    trace->signal = number;
    trace->from_signal_handler = true;
    int_after(text, " LWP ", &trace->tid);
    if (!int_after(text, " by PID ", &trace->pid) || !hex_after(text, "(@", &trace->address))
        return;
    /* glog prints si_addr and si_pid, which overlap, but not si_code. For a signal that was sent,
     * the upper half of the address is the uid. */
    int sender = (int)(uint32_t)trace->address;
    if (number == SIGABRT || number == SIGTERM || sender == trace->pid) {
        trace->sender = sender;
        trace->has_code = true;
        trace->code = SI_USER;
    } else {
        /* The kernel also reports a non-canonical address as 0. */
        trace->has_address = trace->has_code = number != SIGTRAP;
        trace->code = FAULT_CODE_UNKNOWN;
    }
}

static bool read_header(Scanner *scanner)
{
    const char *body = strstr(scanner->line.text, "*** "), *at = body;
    int number;
    if (!body || !take_word(&at, "*** "))
        return false;
    if (take_word(&at, "SIG") && (number = signal_named(at)) && strstr(at, " received ")) {
        LogTrace *trace = trace_for_header(scanner, body, true);
        if (trace)
            read_signal(trace, number, at);
        return true;
    }
    bool is_check = starts_with(at, "Check failure stack trace:");
    if (!is_check && !starts_with(at, "Aborted at "))
        return false;
    LogTrace *trace = begin_trace(scanner, LOG_GLOG, line_writer(&scanner->line, body), body);
    if (trace && is_check)
        trace->signal = SIGABRT;
    return true;
}

static void read_name(LogTrace *trace, LogFrame *frame, const char *at)
{
    /* Abseil has the frame's size before the name. */
    const char *rest = at = skip_spaces(at);
    uint64_t size;
    if ((take_word(&rest, "(unknown)") || take_decimal(&rest, &size)) && *rest == ' ') {
        at = skip_spaces(rest);
        frame->by_frame_pointer = true;
    }
    if (!*at || same_text(at, "(unknown)"))
        return;
    if (*at == '(' && read_module_suffix(at, at + strlen(at), frame, &trace->arena))
        frame->offset++; /* glog gives that of the byte before */
    else
        frame->name = arena_strdup(&trace->arena, at);
}

static bool read_frame(Scanner *scanner, const char *sign)
{
    const char *text = scanner->line.text, *at = skip_spaces(sign + 1), *body = sign;
    if (starts_with(at, "... and at least ")) {
        LogTrace *trace = trace_of(scanner, LOG_GLOG, line_writer(&scanner->line, body));
        if (trace) {
            trace->is_cut = true;
            end_trace(scanner, trace);
        }
        return true;
    }
    uint64_t address = 0;
    bool is_pc = sign - text >= 4 && starts_with(sign - 4, "PC: ");
    if (!take_word(&at, "(nil)") && !(starts_with(at, "0x") && take_hex(&at, &address)))
        return false;
    /* Prose has "@ 0x" too, but not indented like this. A pasted log may have lost its spaces. */
    bool is_indented =
        sign == skip_spaces(text) || (sign - text >= 2 && starts_with(sign - 2, "  "));
    if ((*at && *at != ' ') ||
        !(is_pc || is_indented || trace_of(scanner, LOG_GLOG, line_writer(&scanner->line, sign))))
        return false;
    for (int i = 0; i < 4 && body > text && (is_pc || body[-1] == ' '); i++)
        body--;
    LogTrace *trace =
        is_pc ? trace_for_header(scanner, body, false)
              : continue_trace(scanner, LOG_GLOG, line_writer(&scanner->line, body), body);
    /* glog 0.6 prints 0 if it has no PC. From Abseil, 0 is a real call of a null pointer; without
     * frame pointers it then lists garbage. */
    bool null_call = is_pc && trace && trace->signal;
    LogFrame *frame = address >= LOWEST_CODE || null_call ? add_frame(scanner, trace, body) : NULL;
    if (!frame)
        return true;
    frame->address = address;
    frame->kind = is_pc ? ADDRESS_EXACT : ADDRESS_RETURN;
    read_name(trace, frame, at);
    if (in_word_list("_start clone clone3 __clone __clone3 thread_start", frame->name) && !is_pc)
        end_trace(scanner, trace);
    return true;
}

bool read_glog_line(Scanner *scanner)
{
    const char *text = scanner->line.text;
    for (const char *sign = text; (sign = strstr(sign, "@ ")); sign++) {
        if (read_frame(scanner, sign))
            return true;
    }
    if (read_header(scanner))
        return true;
    /* glog 0.7 starts a CHECK's trace with no header. */
    const char *fatal = scanner->open.count ? fatal_message(text) : NULL;
    LogTrace *trace =
        fatal ? trace_of(scanner, LOG_GLOG, line_writer(&scanner->line, fatal)) : NULL;
    if (trace)
        end_trace(scanner, trace);
    return fatal != NULL;
}
