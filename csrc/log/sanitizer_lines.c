#include "log/sanitizer_lines.h"

#include <signal.h>

#include "base/map.h"
#include "base/text.h"
#include "log/runtime_words.h"

static void read_finding(LogTrace *trace, const char *tool, const char *finding)
{
    trace->is_overflow = starts_with(finding, "stack-overflow");
    trace->signal = trace->is_overflow ? SIGSEGV : signal_named(finding);
    if (!trace->signal) {
        trace->verdict = arena_strndup(&trace->arena, tool, finding_length(tool));
        trace->signal = SIGABRT;
    } else if (hex_after(finding, "(pc ", &trace->pc) && trace->signal != SIGABRT) {
        trace->has_address = trace->has_code = hex_after(finding, " address ", &trace->address);
        trace->code = FAULT_CODE_UNKNOWN;
    }
}

static bool read_header(Scanner *scanner)
{
    const char *text = scanner->line.text, *tool = after(text, "==ERROR: ");
    const char *finding = tool ? after(tool, "Sanitizer: ") : NULL;
    if (!finding)
        return false;
    const char *body = tool - strlen("==ERROR: ");
    while (body > text && strchr("0123456789=", body[-1]))
        body--;
    LogTrace *trace = begin_trace(scanner, LOG_SANITIZER, line_writer(&scanner->line, body), body);
    if (trace && !starts_with(tool, "Leak")) { /* a leak is no crash */
        read_finding(trace, tool, finding);
        int_after(body, "==", &trace->pid);
    }
    return true;
}

/* "FUNCTION FILE:LINE:COLUMN", where either half may be missing. */
static void read_source(LogTrace *trace, LogFrame *frame, const char *at, const char *end)
{
    char *text = arena_strndup(&trace->arena, at, (size_t)(end - at));
    if (!text || !*text || starts_with(text, "<null>"))
        return;
    frame->name = text;
    char *space = strstr(text, " /") ?: strrchr(text, ' ');
    if (!space)
        return;
    char *colon = NULL;
    for (int i = 0; i < 2; i++) {
        char *last = memrchr(space, ':', (size_t)((colon ?: strchr(space, 0)) - space));
        if (last && last[1] >= '0' && last[1] <= '9')
            colon = last;
    }
    if (colon) {
        frame->line = (uint32_t)strtoul(colon + 1, NULL, 10);
        *colon = '\0';
    }
    if (colon || space[1] == '/')
        frame->file = space + 1;
    if (frame->file || same_text(space, " <null>"))
        *space = '\0';
}

static void read_place(LogTrace *trace, LogFrame *frame, const char *at)
{
    const char *id = strstr(at, " (BuildId: "), *end = id ?: at + strlen(at);
    if (id && take_word(&id, " (BuildId: "))
        frame->build_id = take_build_id(&id, &trace->arena);
    if (ends_with(at, "(<unknown module>)"))
        end = at;
    end = read_module_suffix(at, end, frame, &trace->arena) ?: end;
    while (end > at && end[-1] == ' ')
        end--;
    read_source(trace, frame, at, end);
}

static bool read_frame(Scanner *scanner, const char *sign)
{
    const char *text = scanner->line.text, *at = sign + 1, *body = sign;
    uint64_t number, address = 0;
    if (!take_decimal(&at, &number) || !take_word(&at, " "))
        return false;
    for (int i = 0; i < 4 && body > text && body[-1] == ' '; i++)
        body--;
    uint64_t writer = line_writer(&scanner->line, body);
    /* ThreadSanitizer prints no address. gdb's frames are alike, but have two spaces or an "at". */
    bool has_address = starts_with(at, "0x") && take_hex(&at, &address);
    bool is_named = has_address && take_word(&at, " in ");
    bool has_module = strstr(at, "+0x") || strstr(at, "(<unknown module>)");
    if (!has_module && !(is_named && trace_of(scanner, LOG_SANITIZER, writer)))
        return false;
    LogTrace *trace = continue_trace(scanner, LOG_SANITIZER, writer, body);
    LogFrame *frame = add_frame(scanner, trace, body);
    if (!frame)
        return true;
    read_place(trace, frame, skip_spaces(at));
    if (!has_address && frame->module) {
        trace->lacks_addresses = true;
        address = (hash_bytes(0, frame->module, strlen(frame->module)) << 40) + frame->offset;
    }
    trace->past_first_stack |= !number && trace->frames.count > 1;
    frame->aside = trace->past_first_stack;
    frame->text.end = frame->file ? 0 : frame->text.end;
    /* Except for a signal's pc, sanitizers print the address of the call, or of its last byte. */
    bool exact = has_address ? address == trace->pc && trace->signal : !number && trace->pc;
    frame->kind = exact ? ADDRESS_EXACT : ADDRESS_RETURN;
    frame->address = address + !exact;
    frame->offset += !exact;
    return true;
}

bool read_sanitizer_line(Scanner *scanner)
{
    const char *text = scanner->line.text;
    for (const char *sign = text; (sign = strchr(sign, '#')); sign++) {
        if (read_frame(scanner, sign))
            return true;
    }
    const char *summary = strstr(text, "SUMMARY: ");
    LogTrace *trace =
        summary ? trace_of(scanner, LOG_SANITIZER, line_writer(&scanner->line, summary)) : NULL;
    if (trace)
        end_trace(scanner, trace);
    return trace || read_header(scanner);
}
