#include "log/python_lines.h"

#include <signal.h>

#include "base/text.h"
#include "log/threads.h"

static bool read_header(Scanner *scanner, uint64_t writer)
{
    static const struct {
        const char *words;
        int signal;
    } faults[] = {{"Segmentation fault", SIGSEGV},      {"Aborted", SIGABRT},
                  {"Floating point exception", SIGFPE}, {"Bus error", SIGBUS},
                  {"Floating-point exception", SIGFPE}, {"Illegal instruction", SIGILL}};
    const char *body = strstr(scanner->line.text, "Fatal Python error: ");
    if (!body)
        return false;
    const char *reason = body + strlen("Fatal Python error: ");
    LogTrace *trace = open_trace(scanner, LOG_PYTHON, writer);
    /* Before 3.10, faulthandler also reports the abort with which Py_FatalError ends. */
    if (trace && trace->verdict && !trace->threads.count && same_text(reason, "Aborted"))
        return true;
    if (!(trace = begin_trace(scanner, LOG_PYTHON, writer, body)))
        return true;
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        trace->signal = same_text(reason, faults[i].words) ? faults[i].signal : trace->signal;
    if (!trace->signal)
        trace->verdict = arena_strdup(&trace->arena, body);
    trace->signal = trace->signal ?: SIGABRT;
    return true;
}

/* "Current thread 0x00007f… [worker] (most recent call first):". The number is no tid, so it serves
 * as a name. */
static void read_thread(Scanner *scanner, LogTrace *trace)
{
    const char *text = scanner->line.text, *id = after(text, "hread 0x");
    LogThread *thread = begin_thread(scanner, trace);
    if (!thread)
        return;
    const char *name = id ? after(id, " [") : NULL, *end = name ? strrchr(name, ']') : NULL;
    thread->name = end  ? keep_text(trace, name, end)
                   : id ? keep_text(trace, id - strlen("0x"), strchrnul(id, ' '))
                        : NULL;
    thread->is_python = !strstr(text, "C stack trace");
    thread->crashed = !id || strstr(text, "Current thread");
    trace->has_heading = true;
}

/* `File "/srv/shop.py", line 3 in price` */
static bool read_python_frame(Scanner *scanner, LogTrace *trace, const char *body)
{
    const char *file = body + strlen("File \""), *end = strstr(file, "\", line ");
    const char *name = end ? after(end, " in ") : NULL;
    if (!name || name[-strlen(" in ") - 1] == ',') /* an ordinary traceback has a comma */
        return false;
    LogFrame *frame = add_thread_frame(scanner, trace, body);
    int line = 0;
    if (!frame)
        return true;
    int_after(end, ", line ", &line);
    frame->file = keep_text(trace, file, end) ?: "";
    frame->name = arena_strdup(&trace->arena, name) ?: "";
    frame->line = line > 0 ? (uint32_t)line : 0;
    invent_address(frame);
    return true;
}

/* From 3.14: `Binary file "/lib/libc.so.6", at strlen+0x1c [0x7f…]`, where the name may be missing.
 * The list starts in faulthandler itself, and the first frame in libc is the signal's. */
static bool read_native_frame(Scanner *scanner, LogTrace *trace, const char *body)
{
    const char *path = body + strlen("Binary file \""), *end = strchr(path, '"');
    const char *name = end ? after(end, ", at ") : NULL, *plus = name ? strstr(name, "+0x") : NULL;
    uint64_t address;
    if (!end || !hex_after(end, " [0x", &address))
        return false;
    LogFrame *frame = add_thread_frame(scanner, trace, body);
    if (!frame)
        return true;
    frame->address = address;
    frame->kind = ADDRESS_RETURN;
    frame->name = plus ? keep_text(trace, name, plus) : NULL;
    if (plus && hex_after(plus, "+", &frame->offset)) {
        frame->module = keep_text(trace, path, end);
        frame->base = frame->name ? FROM_SYMBOL : FROM_MODULE_START;
    }
    frame->library = keep_text(trace, path, end);
    if (!trace->past_first_stack && !trace->verdict && frame->library && !frame->name &&
        (starts_with(base_name(frame->library), "libc.so") || strstr(frame->library, "vdso"))) {
        frame->kind = ADDRESS_TRAMPOLINE;
        trace->past_first_stack = true;
        for (size_t i = VEC_LAST(&trace->threads)->frames.start; i < trace->frames.count; i++)
            trace->frames.items[i].aside = true;
    }
    return true;
}

static bool read_stack_line(Scanner *scanner, LogTrace *trace)
{
    const char *text = scanner->line.text;
    if (ends_with(text, " (most recent call first):")) {
        read_thread(scanner, trace);
        return true;
    }
    if (!trace->threads.count)
        return strstr(text, "Python runtime state: ");
    LogThread *thread = VEC_LAST(&trace->threads);
    const char *body = find_words(text, thread->is_python ? "File \"" : "Binary file \"");
    if (body)
        return (thread->is_python ? read_python_frame : read_native_frame)(scanner, trace, body);
    bool is_cut = ends_with(text, "  ...") || strstr(text, "<truncated rest of calls>");
    thread->is_cut |= is_cut;
    return is_cut;
}

bool read_python_line(Scanner *scanner)
{
    uint64_t writer = present_writer(scanner);
    if (read_header(scanner, writer))
        return true;
    LogTrace *trace = open_trace(scanner, LOG_PYTHON, writer);
    return trace && read_stack_line(scanner, trace) && trace_of(scanner, LOG_PYTHON, writer);
}
