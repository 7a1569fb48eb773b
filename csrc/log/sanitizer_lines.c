#include "log/sanitizer_lines.h"

#include <ctype.h>
#include <signal.h>

#include "base/bom.h"
#include "base/text.h"
#include "log/listed_frames.h"
#include "log/runtime_words.h"
#include "log/threads.h"

enum { IN_REPORT, IN_LEAKS, AFTER_RUNTIME_ERROR, IN_RUNTIME_ERRORS_STACK };

/* On Windows, a sanitizer names the exception. This gives the signal that Linux sends instead. */
static int signal_of_exception(const char *finding)
{
    static const struct {
        const char *start;
        int signal;
    } exceptions[] = {
        {"access-violation ", SIGSEGV},
        {"array-bounds-exceeded ", SIGSEGV},
        {"in-page-error ", SIGBUS},
        {"datatype-misalignment ", SIGBUS},
        {"illegal-instruction ", SIGILL},
        {"priv-instruction ", SIGILL},
        {"int-divide-by-zero ", SIGFPE},
        {"int-overflow ", SIGFPE},
        {"flt-", SIGFPE},
        {"breakpoint ", SIGTRAP},
    };
    for (size_t i = 0; i < COUNT_OF(exceptions); i++) {
        if (starts_with(finding, exceptions[i].start))
            return exceptions[i].signal;
    }
    return 0;
}

static void read_finding(LogTrace *trace, const char *tool, const char *finding)
{
    trace->is_overflow = starts_with(finding, "stack-overflow");
    trace->signal = trace->is_overflow ? SIGSEGV : signal_named(finding) ?: signal_of_exception(finding);
    if (!trace->signal) {
        trace->verdict = arena_strndup(&trace->arena, tool, finding_length(tool));
        trace->signal = SIGABRT;
    } else if (hex_after(finding, "(pc ", &trace->pc) && trace->signal != SIGABRT) {
        trace->has_address = trace->has_code = hex_after(finding, " address ", &trace->address);
        trace->code = FAULT_CODE_UNKNOWN;
    }
}

/* libFuzzer catches the signals that no sanitizer does, and does not say which it got. */
static void read_fuzzers_finding(LogTrace *trace, const char *tool, const char *finding)
{
    bool is_signal = same_text(finding, "deadly signal");
    trace->signal = SIGABRT;
    trace->from_signal_handler = is_signal || starts_with(finding, "timeout ");
    if (is_signal && (trace->abort_message || trace->terminated))
        return;
    trace->signal_is_assumed = is_signal;
    trace->verdict = arena_strdup(&trace->arena, tool);
}

/* Where the tool's name starts on the first line of a report that makes the process fail, at once
 * or when it exits; or NULL. `*finding` is what follows the name. */
static const char *find_tool(const char *text, const char **finding)
{
    const char *end = after(text, "Sanitizer") ?: after(text, "libFuzzer"), *tool = end;
    if (!end || (*end != ':' && *end != ' '))
        return NULL;
    while (tool > text && isalpha((unsigned char)tool[-1]))
        tool--;
    *finding = skip_spaces(end + 1);
    const char *error = strstr(text, "ERROR: "), *warning = strstr(text, "WARNING: ");
    if (error && error + strlen("ERROR: ") == tool)
        return *end == ':' || starts_with(*finding, "failed to ") ? tool : NULL;
    if (warning && warning + strlen("WARNING: ") == tool)
        return starts_with(tool, "MemorySanitizer: use-of-") ||
                       (starts_with(tool, "ThreadSanitizer: ") && strstr(tool, " (pid="))
                   ? tool
                   : NULL;
    return starts_with(*finding, "CHECK failed: ") || starts_with(*finding, "hard rss limit ")
               ? tool
               : NULL;
}

/* "==PID==ERROR: AddressSanitizer: …". ThreadSanitizer has its pid at the end. */
static bool read_header(Scanner *scanner)
{
    const char *text = scanner->line.text, *finding, *tool = find_tool(text, &finding);
    if (!tool)
        return false;
    const char *body = strstr(text, "ERROR: ") ?: strstr(text, "WARNING: ") ?: tool;
    body = body < tool ? body : tool;
    body -= body - text >= 3 && starts_with(body - 3, "== ");
    while (body > text && strchr("0123456789=", body[-1]))
        body--;
    uint64_t writer = line_writer(&scanner->line, body);
    const LogTrace *open = open_trace(scanner, LOG_SANITIZER, writer);
    /* After "failed to allocate", the stack comes with a failed CHECK. */
    if (open && open->verdict && !open->frames.count && starts_with(finding, "CHECK failed: "))
        return trace_of(scanner, LOG_SANITIZER, writer) != NULL;
    LogTrace *trace = begin_trace(scanner, LOG_SANITIZER, writer, body);
    if (!trace)
        return true;
    const char *pid = strstr(finding, " (pid=");
    int_after(pid ?: body, pid ? "pid=" : "==", &trace->pid);
    if (starts_with(tool, "LeakSanitizer: detected"))
        trace->section = IN_LEAKS;
    else if (starts_with(tool, "libFuzzer"))
        read_fuzzers_finding(trace, tool, finding);
    else
        read_finding(trace, tool, finding);
    if (pid)
        trace->verdict = keep_text(trace, tool, pid);
    return true;
}

/* Each direct leak is a bug of its own. An indirect one follows from those, unless there are none,
 * as in a cycle of shared pointers. */
static bool read_leak(Scanner *scanner, LogTrace *trace)
{
    const char *text = scanner->line.text, *end = strstr(text, " allocated from:");
    const char *direct = strstr(text, "Direct leak of "),
               *body = direct ?: strstr(text, "Indirect leak of ");
    if (!body || !end || end < body)
        return false;
    int pid = trace->pid;
    if (trace->signal && !direct)
        return trace_of(scanner, LOG_SANITIZER, trace->writer) != NULL;
    if (!(trace = begin_trace(scanner, LOG_SANITIZER, trace->writer, body)))
        return true;
    trace->section = IN_LEAKS;
    trace->pid = pid;
    trace->signal = SIGABRT;
    trace->verdict = arena_printf(&trace->arena, "LeakSanitizer: detected memory leaks: %.*s",
                                  (int)(end - body), body);
    return true;
}

/* "shop.c:2:31: runtime error: signed integer overflow: …" */
static bool read_runtime_error(Scanner *scanner)
{
    const char *text = scanner->line.text, *end = strstr(text, ": runtime error: ");
    if (!end || end == text || !(isdigit((unsigned char)end[-1]) || end[-1] == ')'))
        return false;
    const char *body = word_start(skip_bom(text), end);
    LogTrace *trace = begin_trace(scanner, LOG_SANITIZER, line_writer(&scanner->line, body), body);
    if (!trace)
        return true;
    const char *finding = end + strlen(": runtime error: ");
    trace->section = AFTER_RUNTIME_ERROR;
    trace->signal = SIGABRT;
    trace->check = check_that_says(finding);
    trace->verdict = arena_printf(&trace->arena, "UndefinedBehaviorSanitizer: %s", finding);
    trace->has_survived = !starts_with(finding, "execution reached ");
    trace->has_heading = !trace->has_survived;
    LogFrame place = {0};
    LogFrame *frame =
        read_file_and_line(trace, &place, body, end) ? add_frame(scanner, trace, body) : NULL;
    if (frame) {
        frame->file = place.file;
        frame->line = place.line;
        invent_address(frame);
        trace->is_cut = true;
    }
    return true;
}

/* The stack takes the place of the one frame that the first line gave. */
static void begin_runtime_errors_stack(LogTrace *trace)
{
    trace->section = IN_RUNTIME_ERRORS_STACK;
    trace->frames.count = 0;
    trace->is_cut = false;
    trace->may_have_survived = trace->has_survived;
    trace->has_survived = false;
}

/* What a shell, make, ctest, systemd or libFuzzer says of a program that failed. */
static bool tells_of_failure(const char *text)
{
    static const char *const phrases[] = {"ABORTING",
                                          "Aborted",
                                          "aborted",
                                          "***Failed",
                                          "] Error 1",
                                          "exit status 1",
                                          "exit status: 1",
                                          "exit code 1",
                                          "exit code: 1",
                                          "with code 1",
                                          "status=1/",
                                          "status=6/",
                                          "FAIL: ",
                                          "; base unit: ",
                                          "Test unit written to ",
                                          NULL};
    int failed = 0;
    return contains_any(text, phrases) || (int_after(text, "% tests passed, ", &failed) && failed);
}

/* UndefinedBehaviorSanitizer prints the same whether it goes on or not, so the next line decides.
 * A stack that nothing follows is taken for the end of the process. */
static void read_after_runtime_error(Scanner *scanner, LogTrace *trace)
{
    enum { NOTE_LINES_MAX = 6 };
    const char *text = scanner->line.text,
               *body = skip_spaces(text + strnlen(text, trace->prefix_size));
    bool has_failed = tells_of_failure(text);
    if (!*body || strstr(text, "SUMMARY: ") || starts_with(body, "```") || starts_with(body, "$ "))
        return;
    if (!has_failed && trace->section == AFTER_RUNTIME_ERROR &&
        (strstr(text, " note: ") || trace->wrapped_lines) &&
        trace->wrapped_lines++ < NOTE_LINES_MAX)
        return;
    trace->has_survived = !has_failed && !trace->has_heading;
    trace->may_have_survived = false;
    trace->end = has_failed ? scanner->source.end : trace->end;
    end_trace(scanner, trace);
}

/* "FUNCTION FILE:LINE:COLUMN", where either half may be missing. */
static void read_source(LogTrace *trace, LogFrame *frame, const char *at, const char *end)
{
    char *text = arena_strndup(&trace->arena, at, (size_t)(end - at));
    if (!text || !*text || starts_with(text, "<null>"))
        return;
    /* OSS-Fuzz puts the library in place of a name that it lacks. */
    if (!strpbrk(text, " (") &&
        (strstr(text, ".so.") || ends_with(text, ".so") || same_text(text, "[vdso]"))) {
        frame->library = text;
        return;
    }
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
    if (frame->file || in_word_list("<null> ??:?", space + 1))
        *space = '\0';
}

static void read_place(LogTrace *trace, LogFrame *frame, const char *at)
{
    const char *end = read_build_id_suffix(trace, frame, at);
    if (ends_with(at, "(<unknown module>)"))
        end = at;
    end = read_module_suffix(at, end, frame, &trace->arena) ?: end;
    read_source(trace, frame, at, before_spaces(at, end));
}

/* libFuzzer's stack starts in its signal handler, which returns to libc. Without names, those
 * frames would give all of a program's crashes one id. */
static void set_handler_aside(LogTrace *trace, const LogFrame *latest)
{
    const char *module = latest->module ?: latest->library;
    if (!trace->from_signal_handler || trace->frames.items[0].aside ||
        trace->frames.count > HANDLER_FRAMES_MAX || latest->name || !module ||
        !may_hold_trampoline(module))
        return;
    VEC_EACH (frame, &trace->frames)
        frame->aside = true;
}

static bool read_frame(Scanner *scanner, const char *sign)
{
    const char *text = scanner->line.text, *at = sign + 1, *body = sign;
    uint64_t number, address = 0;
    if (!take_decimal(&at, &number) || !take_word(&at, " ") || is_build_step(sign))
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
    if (trace && trace->section == AFTER_RUNTIME_ERROR)
        begin_runtime_errors_stack(trace);
    LogFrame *frame = add_frame(scanner, trace, body);
    if (!trace || !frame)
        return true;
    read_place(trace, frame, skip_spaces(at));
    if (!has_address && frame->module) {
        invent_load_address(trace, frame);
        address = frame->address;
    }
    trace->past_first_stack |= !number && trace->frames.count > 1;
    frame->aside = trace->past_first_stack;
    frame->text.end = frame->file ? 0 : frame->text.end;
    /* Except for a signal's pc, sanitizers print the address of the call, or of its last byte. */
    bool exact = has_address ? address == trace->pc && trace->signal : !number && trace->pc;
    frame->kind = exact ? ADDRESS_EXACT : ADDRESS_RETURN;
    frame->address = address + !exact;
    frame->offset += !exact;
    set_handler_aside(trace, frame);
    return true;
}

bool read_sanitizer_line(Scanner *scanner)
{
    const char *text = scanner->line.text;
    for (const char *sign = text; (sign = strchr(sign, '#')); sign++) {
        if (read_frame(scanner, sign))
            return true;
    }
    LogTrace *trace = open_trace(scanner, LOG_SANITIZER, present_writer(scanner));
    if (trace && trace->section >= AFTER_RUNTIME_ERROR) {
        read_after_runtime_error(scanner, trace);
    } else if (trace && strstr(text, "SUMMARY: ")) {
        end_trace(scanner, trace_of(scanner, LOG_SANITIZER, trace->writer));
        return true;
    } else if (trace && trace->section == IN_LEAKS && read_leak(scanner, trace)) {
        return true;
    }
    return read_header(scanner) || (scanner->wants_last_words && read_runtime_error(scanner));
}
