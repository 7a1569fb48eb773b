/* A panic ends only its thread, unless that is the main one or the program was built to abort. */
#include "log/rust_lines.h"

#include <signal.h>

#include "base/text.h"
#include "log/threads.h"

enum { IN_MESSAGE, IN_OLD_MESSAGE, AFTER_MESSAGE, IN_BACKTRACE };
enum { MESSAGE_LINES_MAX = 32, MESSAGE_MAX = 4096 };

/* The test harness catches each test's panic. */
static bool is_from_test_harness(const char *text)
{
    return find_words(text, "test result: ") || same_text(text, "ok") ||
           ends_with(text, "failures:") || ends_with(text, " stdout ----") ||
           (find_words(text, "test ") && strstr(text, " ... "));
}

static bool tells_of_abort(const char *text)
{
    return strstr(text, "panic. aborting") || strstr(text, "while panicking. aborting") ||
           strstr(text, "while processing panic") || strstr(text, "fatal runtime error: ") ||
           strstr(text, "SIGABRT") || strstr(text, "status=6/ABRT") || find_words(text, "Aborted");
}

static void note_abort(LogTrace *trace)
{
    trace->has_survived = trace->signal_is_assumed = false;
}

/* Until a backtrace comes, the place of the panic is the only frame. */
static void add_place(Scanner *scanner, LogTrace *trace, const char *start, const char *end)
{
    LogFrame place = {0};
    LogFrame *frame = read_file_and_line(trace, &place, start, end)
                          ? add_thread_frame(scanner, trace, start)
                          : NULL;
    if (!frame)
        return;
    frame->file = place.file;
    frame->line = place.line;
    invent_address(frame);
    trace->threads.items[0].is_cut = true;
    const char *colon = memrchr(start, ':', (size_t)(end - start));
    trace->column = colon ? (uint32_t)strtoul(colon + 1, NULL, 10) : 0;
}

static void add_to_message(LogTrace *trace, const char *start, const char *end)
{
    const char *before = trace->what ?: "";
    if (strlen(before) < MESSAGE_MAX)
        trace->what = arena_printf(&trace->arena, "%s%s%.*s", before, *before ? "\n" : "",
                                   (int)min_u64((size_t)(end - start), MESSAGE_MAX), start);
    trace->verdict = trace->verdict ?: trace->what;
}

/* Before Rust 1.73 the place comes last: "panicked at 'MESSAGE', src/main.rs:2:5". */
static void read_old_message(Scanner *scanner, LogTrace *trace, const char *at)
{
    const char *end = strchr(at, '\0'), *last = NULL;
    for (const char *quote = at; (quote = strstr(quote, "', ")); quote++)
        last = quote;
    if (last)
        add_place(scanner, trace, last + strlen("', "), end);
    add_to_message(trace, at, trace->frames.count && last ? last : end);
    trace->verdict = trace->what;
    trace->section = trace->frames.count ? AFTER_MESSAGE : IN_OLD_MESSAGE;
}

/* "thread 'main' (41) panicked at src/main.rs:2:5:" */
static bool read_header(Scanner *scanner, uint64_t writer)
{
    const char *text = scanner->line.text, *body = find_words(text, "thread '");
    const char *name = body ? body + strlen("thread '") : "", *name_end = strstr(name, "' ");
    const char *at = name_end ? name_end + strlen("' ") : "";
    uint64_t tid = 0;
    if (take_word(&at, "(") && !(take_decimal(&at, &tid) && take_word(&at, ") ")))
        return false;
    if (!take_word(&at, "panicked at "))
        return false;
    LogTrace *trace = open_trace(scanner, LOG_RUST, writer);
    /* "panic in a function that cannot unwind" only follows the panic that matters. */
    if (trace && strstr(at, "library/core/src/panicking.rs:")) {
        note_abort(trace_of(scanner, LOG_RUST, writer));
        end_trace(scanner, trace);
        return true;
    }
    if (!(trace = begin_trace(scanner, LOG_RUST, writer, body)))
        return true;
    AUTO_FREE EarlierLines lines = lines_before(scanner);
    trace->signal = SIGABRT;
    trace->is_panic = trace->signal_is_assumed = true;
    trace->tid = (int)min_u64(tid, INT32_MAX);
    trace->thread_name = keep_text(trace, name, name_end);
    trace->has_survived = !same_text(trace->thread_name, "main") || is_from_test_harness(text) ||
                          ends_with(earlier_line(&lines) ?: "", " stdout ----");
    if (take_word(&at, "'"))
        read_old_message(scanner, trace, at);
    else if (ends_with(at, ":"))
        add_place(scanner, trace, at, strchr(at, '\0') - 1);
    return true;
}

/* The runtime aborts without a panic if the stack or the memory runs out. */
static bool read_exhaustion(Scanner *scanner, uint64_t writer)
{
    const char *text = scanner->line.text;
    bool is_overflow = ends_with(text, " has overflowed its stack");
    const char *body = find_words(text, is_overflow ? "thread '" : "memory allocation of ");
    const char *size = body && !is_overflow ? body + strlen("memory allocation of ") : "";
    uint64_t bytes;
    if (!body ||
        !(is_overflow || (take_decimal(&size, &bytes) && same_text(size, " bytes failed"))))
        return false;
    LogTrace *trace = begin_trace(scanner, LOG_RUST, writer, body);
    if (!trace)
        return true;
    trace->signal = SIGABRT;
    trace->has_heading = true;
    trace->section = AFTER_MESSAGE;
    trace->verdict = trace->what = arena_strdup(&trace->arena, body);
    if (is_overflow) /* no stack follows */
        end_trace(scanner, trace);
    return true;
}

/* RUST_BACKTRACE=full shows the hashes in "std[e28293b1]::rt::start" and "shop::main::h5c88…". */
static const char *name_without_hashes(LogTrace *trace, const char *at)
{
    enum { HASH_DIGITS = 16, CRATE_DIGITS_LEAST = 12 };

    char *name = arena_strdup(&trace->arena, at), *out = name;
    while (name && *at) {
        size_t crate = *at == '[' ? strspn(at + 1, HEX_DIGITS) : 0;
        if (starts_with(at, "::h") && strspn(at + 3, HEX_DIGITS) == HASH_DIGITS &&
            !at[3 + HASH_DIGITS])
            break;
        if (crate >= CRATE_DIGITS_LEAST && at[crate + 1] == ']')
            at += crate + 2;
        else
            *out++ = *at++;
    }
    if (name)
        *out = '\0';
    return name;
}

/* "3: shop::price", with "0x55d0 - " before the name in a full backtrace. Then "at FILE:LINE". */
static bool read_frame(Scanner *scanner, LogTrace *trace, const char *body)
{
    const char *at = body;
    uint64_t number, address;
    LogThread *thread = VEC_LAST(&trace->threads);
    LogFrame *last = thread->frames.end > thread->frames.start ? VEC_LAST(&trace->frames) : NULL;
    if (last && take_word(&at, "at ") && read_file_and_line(trace, last, at, strchr(at, '\0'))) {
        if (last->lacks_address)
            invent_address(last);
        if (last > trace->frames.items + thread->frames.start && !last->lacks_address)
            last[-1].inlined =
                last[-1].address == last->address && !same_text(last[-1].name, last->name);
        return true;
    }
    if (!take_decimal(&at, &number) || !take_word(&at, ": "))
        return false;
    if (number < trace->next_number) { /* another program's list has begun */
        trace->section = AFTER_MESSAGE;
        return false;
    }
    trace->next_number = number + 1;
    LogFrame *frame = add_thread_frame(scanner, trace, body);
    if (!frame)
        return true;
    at = skip_spaces(at);
    bool has_address = starts_with(at, "0x") && take_hex(&at, &address) && take_word(&at, " - ");
    frame->name = same_text(at, "<unknown>") ? NULL : name_without_hashes(trace, at);
    frame->kind = ADDRESS_RETURN;
    frame->address = has_address ? address : 0;
    frame->aside = has_address && !address;
    if (!has_address)
        invent_address(frame);
    /* The id of a panic in `shop::main` includes the program, which is named after its crate. */
    if (frame->name && ends_with(frame->name, "::main") && strchr(at, ':') == strstr(at, "::main"))
        trace->program = keep_text(trace, at, strchr(at, ':'));
    return true;
}

static bool read_body_line(Scanner *scanner, LogTrace *trace, const char *body)
{
    const char *end = strchr(body, '\0');
    bool starts_backtrace = ends_with(body, "stack backtrace:");
    if (trace->section == IN_BACKTRACE)
        return read_frame(scanner, trace, skip_spaces(body));
    if (starts_backtrace || strstr(body, "note: run with `RUST_BACKTRACE=")) {
        trace->verdict = trace->what; /* only now is it known where the message ends */
        trace->section = AFTER_MESSAGE;
        bool has_place = trace->frames.count;
        if (starts_backtrace && (has_place || trace->has_heading) && begin_thread(scanner, trace))
            trace->section = IN_BACKTRACE;
        if (has_place && trace->section == IN_BACKTRACE)
            trace->threads.items[0].is_superseded = trace->frames.items[0].aside = true;
        return true;
    }
    if (trace->section == AFTER_MESSAGE || trace->wrapped_lines++ >= MESSAGE_LINES_MAX)
        return false;
    if (trace->section == IN_OLD_MESSAGE)
        read_old_message(scanner, trace, body);
    else
        add_to_message(trace, body, end);
    return trace->wrapped_lines == 1;
}

bool read_rust_line(Scanner *scanner)
{
    uint64_t writer = present_writer(scanner);
    const char *text = scanner->line.text;
    if (read_header(scanner, writer) || read_exhaustion(scanner, writer))
        return true;
    LogTrace *trace = open_trace(scanner, LOG_RUST, writer);
    if (!trace)
        return false;
    if (read_body_line(scanner, trace, text + strnlen(text, trace->prefix_size)))
        return trace_of(scanner, LOG_RUST, writer) != NULL;
    if (trace->signal_is_assumed && tells_of_abort(text))
        note_abort(trace_of(scanner, LOG_RUST, writer));
    else if (is_from_test_harness(text) && trace->signal_is_assumed)
        trace->has_survived = true;
    return false;
}

bool passes_on_panic(const LogTrace *trace)
{
    static const char *const payloads[] = {": Any { .. }", "a scoped thread panicked",
                                           "PoisonError {", "JoinError::Panic(", NULL};
    return trace->format == LOG_RUST && contains_any(trace->what, payloads);
}
