#include "log/go_lines.h"

#include <signal.h>
#include <stdio.h>

#include "base/bom.h"
#include "base/map.h"
#include "base/text.h"
#include "log/threads.h"

enum { REASON_LINES_MAX = 20 }; /* only a panic's message can be longer */
enum { PANIC_MESSAGE_MAX = 64 << 20 };

/* "goroutine 7 [chan receive, 2 minutes]:". GOTRACEBACK=system puts "gp=0x… m=0" before the state.
 * Returns the state, or NULL. */
static const char *read_heading(const char *at, uint64_t *number)
{
    if (!at || !take_word(&at, "goroutine ") || !take_decimal(&at, number) || !ends_with(at, "]:"))
        return NULL;
    return starts_with(at, " [") || starts_with(at, " gp=") ? after(at, " [") : NULL;
}

/* "[signal SIGSEGV: … code=0x1 addr=0x0 pc=…]", or "PC=0x… m=0 sigcode=1 addr=0x0" for C code. */
static void read_fault(LogTrace *trace, const char *text)
{
    uint64_t code;
    const char *decimal = after(text, " sigcode=");
    if (decimal ? take_decimal(&decimal, &code) : hex_after(text, " code=", &code))
        set_signal_details(trace, (int)code, after(text, " addr="));
    /* Before Go 1.21 that line has no address, which must not pass for a null one. */
    trace->has_code &= trace->has_address || trace->code == SI_USER;
}

/* Returns whether the line is the first that the runtime printed. */
static bool read_reason(LogTrace *trace, const char *body)
{
    const char *at = body;
    if (take_word(&at, "panic: ")) {
        const char *recovered = strstr(at, " [recovered");
        trace->is_panic = true;
        trace->has_heading |= recovered != NULL;
        trace->verdict = keep_text(trace, at, recovered ?: strchr(at, '\0'));
    } else if (take_word(&at, "fatal error: ")) {
        trace->is_overflow = same_text(at, "stack overflow");
        trace->is_deadlock = starts_with(at, "all goroutines are asleep");
        if (trace->signal && (same_text(at, "fault") || starts_with(at, "unexpected signal")))
            return true;
        trace->verdict = arena_strdup(&trace->arena, body);
    } else if (take_word(&at, "SIG") && strstr(at, ": ") && trace->pc) {
        trace->signal = starts_with(at, "QUIT:") ? SIGQUIT : signal_named(at);
        return true;
    } else {
        if (take_word(&at, "[signal SIG"))
            trace->signal = signal_named(at);
        if (at != body || (starts_with(body, "PC=0x") && hex_after(body, "PC=", &trace->pc)))
            read_fault(trace, body);
        trace->has_heading |=
            starts_with(skip_spaces(body), "panic: ") || strstr(body, " [recovered");
        return false;
    }
    trace->signal = SIGABRT;
    trace->signal_is_assumed = true;
    trace->has_code = trace->has_address = false;
    return true;
}

void note_go_panic(Scanner *scanner, uint64_t start)
{
    const char *body = find_words(scanner->line.text, "panic: ");
    if (!body)
        return;
    PanicLine line = {line_writer(&scanner->line, body), start,
                      (size_t)(body - skip_bom(scanner->line.text))};
    snprintf(line.text, sizeof line.text, "%s", body);
    /* A message may quote other panics, so the slot with the longest prefix is given up first. */
    PanicLine *slot = scanner->panics;
    for (PanicLine *each = slot; each < scanner->panics + PANIC_LINES_MAX; each++) {
        if (each->writer == line.writer && each->prefix_size == line.prefix_size) {
            slot = each;
            break;
        }
        if (*slot->text && (!*each->text || each->prefix_size > slot->prefix_size ||
                            (each->prefix_size == slot->prefix_size && each->start < slot->start)))
            slot = each;
    }
    *slot = line;
}

static void forget_panics(Scanner *scanner, uint64_t writer)
{
    for (PanicLine *each = scanner->panics; each < scanner->panics + PANIC_LINES_MAX; each++) {
        if (each->writer == writer)
            *each->text = '\0';
    }
}

static bool recall_long_panic(const Scanner *scanner, LogTrace *trace)
{
    for (const PanicLine *each = scanner->panics; each < scanner->panics + PANIC_LINES_MAX;
         each++) {
        if (*each->text && each->writer == trace->writer &&
            each->prefix_size == trace->prefix_size &&
            trace->start - each->start <= PANIC_MESSAGE_MAX) {
            trace->start = each->start;
            trace->has_heading = true; /* a "[recovered]" would be in the part that was not kept */
            return read_reason(trace, each->text);
        }
    }
    return false;
}

/* Programs print tracebacks and live on. Only the runtime's words before one make it a crash. */
static void find_reason(Scanner *scanner, LogTrace *trace)
{
    AUTO_FREE EarlierLines lines = lines_before(scanner);
    const char *text;
    uint64_t number;
    for (int count = 0; (text = earlier_line(&lines));) {
        text = skip_bom(text);
        const char *body = text + strnlen(text, trace->prefix_size);
        if (line_writer(lines.line, strchr(text, '\0')) != trace->writer)
            continue;
        if ((count < REASON_LINES_MAX || starts_with(body, "panic: ")) &&
            read_reason(trace, body)) {
            /* `upload` sends only a few lines from before a trace. */
            trace->start -= min_u64(trace->start, (uint64_t)(scanner->line.raw - lines.end));
            return;
        }
        if (read_heading(strstr(text, "goroutine "), &number))
            break;
        count += *body && !starts_with(body, "runtime.") && !strstr(body, "/runtime/");
    }
    if (!recall_long_panic(scanner, trace))
        trace->signal = 0;
}

static bool starts_report(const LogTrace *trace, uint64_t number, const char *state)
{
    /* The lines in between are the next process's reason. */
    return !trace || (trace->lines_since > 1 && (starts_with(state, "running") || number == 1) &&
                      trace->threads.count && trace->threads.items[0].number);
}

/* "\t/src/shop.go:5 +0x1d fp=0x…". An inlined call shares the address of the frame it is in. */
static bool read_place(LogTrace *trace, const char *body)
{
    LogFrame *frame = VEC_LAST(&trace->frames);
    const char *end = strstr(body, " +0x") ?: strstr(body, " fp=0x") ?: strstr(body, " pc=0x");
    if (!read_file_and_line(trace, frame, body, end ?: strchr(body, '\0')))
        return false;
    invent_address(frame);
    LogFrame *first = &trace->frames.items[VEC_LAST(&trace->threads)->frames.start];
    LogFrame *innermost = frame;
    while (!frame->inlined && innermost > first && innermost[-1].inlined)
        innermost--;
    /* One line of a function may have several calls, with different functions inlined. */
    for (const LogFrame *callee = innermost; callee < frame; callee++)
        frame->address ^= (uint32_t)hash_word(frame->address, callee->address) & ~1U;
    for (LogFrame *callee = innermost; callee < frame; callee++)
        callee->address = frame->address;
    return true;
}

/* A handler that has recovered prints its own stack: from debug.Stack, or with the frame of a panic
 * of which the runtime's first lines say nothing. */
static void judge_frame(LogTrace *trace, const LogFrame *frame)
{
    if (trace->threads.count > 1 || !frame->name)
        return;
    bool is_first = frame == trace->frames.items;
    trace->has_survived |=
        is_first ? starts_with(frame->name, "runtime/debug.") ||
                       starts_with(frame->name, "runtime/pprof.")
                 : same_text(frame->name, "panic") && trace->is_panic && !trace->has_heading;
}

/* "main.(*Cart).price(0xc000012345, {0x1, 0x2})", or "created by main.serve in goroutine 1". */
static bool read_function(Scanner *scanner, LogTrace *trace, const char *body)
{
    const char *name = body;
    bool is_creator = take_word(&name, "created by ");
    const char *end = is_creator             ? strchrnul(name, ' ')
                      : ends_with(name, ")") ? strrchr(name, '(')
                                             : NULL;
    if (!end || end == name || memchr(name, ' ', (size_t)(end - name)))
        return false;
    LogFrame *frame = add_thread_frame(scanner, trace, body);
    if (!frame)
        return true;
    frame->name = keep_text(trace, name, end);
    frame->inlined = same_text(end, "(...)");
    frame->aside = is_creator;
    invent_address(frame);
    judge_frame(trace, frame);
    return true;
}

static bool read_stack_line(Scanner *scanner, LogTrace *trace)
{
    const char *text = scanner->line.text,
               *body = skip_spaces(text + strnlen(text, trace->prefix_size));
    LogThread *thread = VEC_LAST(&trace->threads);
    if (!*body) /* an empty line behind a prefix */
        return true;
    if (strstr(body, " frames elided...")) {
        thread->is_cut |= starts_with(body, "...additional");
        return true;
    }
    bool awaits_place =
        thread->frames.end > thread->frames.start && !VEC_LAST(&trace->frames)->file;
    return (awaits_place && read_place(trace, body)) || read_function(scanner, trace, body);
}

bool read_go_line(Scanner *scanner)
{
    uint64_t writer = present_writer(scanner), number;
    const char *body = find_words(scanner->line.text, "goroutine ");
    const char *state = read_heading(body, &number);
    LogTrace *trace = open_trace(scanner, LOG_GO, writer);
    if (!state)
        return trace && trace->threads.count && read_stack_line(scanner, trace) &&
               trace_of(scanner, LOG_GO, writer);
    if (!starts_report(trace, number, state))
        trace_of(scanner, LOG_GO, writer);
    else if ((trace = begin_trace(scanner, LOG_GO, writer, body)))
        find_reason(scanner, trace);
    forget_panics(scanner, writer);
    LogThread *thread = begin_thread(scanner, trace);
    if (thread) {
        thread->number = number;
        thread->state = keep_text(trace, state, state + strcspn(state, ",]"));
        /* Goroutine 0 is the thread's own stack, on which a signal's handler or C code runs. */
        thread->is_superseded = !number;
    }
    return true;
}
