#include "log/handler_lines.h"

#include "base/text.h"

enum { VERSION = 1 };

static const char *unescaped(LogTrace *trace, const char *text, size_t size)
{
    char *copy = arena_strndup(&trace->arena, text, size), *out = copy;
    for (const char *at = copy; at && *at;) {
        bool is_escape = at[0] == '\\' && at[1] == 'x' && at[2] && at[3];
        char digits[3] = "";
        if (is_escape)
            memcpy(digits, at + 2, 2);
        *out++ = (char)(is_escape ? strtol(digits, NULL, 16) : *at);
        at += is_escape ? 4 : 1;
    }
    if (out)
        *out = '\0';
    return copy;
}

static const char *field(LogTrace *trace, const char *text, const char *key)
{
    const char *value = after(text, key);
    return value ? unescaped(trace, value, strcspn(value, " ")) : NULL;
}

static void read_crash(LogTrace *trace, const char *text)
{
    trace->is_cut = true; /* until its last line comes */
    trace->is_event = strstr(text, " event=") != NULL;
    int_after(text, " signal=", &trace->signal);
    int_after(text, " pid=", &trace->pid);
    int_after(text, " tid=", &trace->tid);
    int_after(text, " sender=", &trace->sender);
    trace->has_code = int_after(text, " code=", &trace->code);
    trace->has_address = hex_after(text, " address=", &trace->address);
}

static void read_process(LogTrace *trace, const char *text)
{
    trace->program = field(trace, text, " program=");
    trace->arch = field(trace, text, " arch=");
    trace->access = field(trace, text, " access=");
    hex_after(text, " sp=", &trace->sp);
    hex_after(text, " callers-sp=", &trace->callers_sp);
    const char *at = after(text, " stack=");
    if (at && take_hex(&at, &trace->stack.start) && take_word(&at, "-"))
        take_hex(&at, &trace->stack.end);
}

static void read_frame(Scanner *scanner, LogTrace *trace, const char *body, const char *at)
{
    uint64_t number, address;
    if (!take_decimal(&at, &number))
        return;
    bool exact = take_word(&at, " pc ");
    LogFrame *frame = (exact || take_word(&at, " ra ")) && take_hex(&at, &address)
                          ? add_frame(scanner, trace, body)
                          : NULL;
    if (!frame)
        return;
    frame->address = address;
    frame->kind = strstr(at, " signal-frame") ? ADDRESS_TRAMPOLINE
                  : exact                     ? ADDRESS_EXACT
                                              : ADDRESS_RETURN;
    frame->by_frame_pointer = strstr(at, " trust=frame-pointer") != NULL;
    const char *module = skip_spaces(at), *end = module + strcspn(module, " ");
    const char *plus = memrchr(module, '+', (size_t)(end - module));
    if (plus && hex_after(plus, "+", &frame->offset) &&
        (frame->module = unescaped(trace, module, (size_t)(plus - module))))
        frame->base = FROM_MODULE_START;
    const char *id = after(end, " build-id="), *name = after(end, " name=");
    frame->build_id = id ? take_build_id(&id, &trace->arena) : NULL;
    frame->name = name ? unescaped(trace, name, strcspn(name, "+ ")) : NULL;
}

static void read_skip(LogTrace *trace, const char *text)
{
    int frames = 0, cycle = 0;
    int_after(text, " frames=", &frames);
    int_after(text, " cycle=", &cycle);
    if (trace->frames.count && frames > 0 && cycle >= 0) {
        VEC_LAST(&trace->frames)->skipped = (uint64_t)frames;
        VEC_LAST(&trace->frames)->cycle = (uint64_t)cycle;
    }
}

bool read_handler_line(Scanner *scanner)
{
    const char *body = scanner->line.text, *at;
    uint64_t version, pid;
    for (;; body++) { /* a prefix may hold a path with this word */
        if (!(at = after(body, "gdbext/")))
            return false;
        body = at - strlen("gdbext/");
        if (!take_decimal(&at, &version) || !take_word(&at, "[") || !take_decimal(&at, &pid) ||
            !take_word(&at, "]: "))
            continue;
        if (version == VERSION)
            break;
        scanner->other_version = version;
    }
    scanner->saw_handler_crash |= *at == '#' || starts_with(at, "crash ") ||
                                  starts_with(at, "end ") || starts_with(at, "dump ");
    /* Processes in different containers can have the same pid. */
    uint64_t writer = line_writer(&scanner->line, body) << 32 ^ pid;
    bool begins = starts_with(at, "crash ");
    LogTrace *trace = begins       ? begin_trace(scanner, LOG_HANDLER, writer, body)
                      : *at == '#' ? continue_trace(scanner, LOG_HANDLER, writer, body)
                                   : trace_of(scanner, LOG_HANDLER, writer);
    if (!trace)
        return true;
    if (begins) {
        read_crash(trace, at);
    } else if (take_word(&at, "#")) {
        read_frame(scanner, trace, body, at);
    } else if (take_word(&at, "process")) {
        read_process(trace, at);
    } else if (take_word(&at, "abort-message ")) {
        trace->abort_message = unescaped(trace, at, strlen(at));
    } else if (take_word(&at, "exception ")) {
        trace->exception = unescaped(trace, at, strlen(at));
    } else if (take_word(&at, "what ")) {
        trace->what = unescaped(trace, at, strlen(at));
    } else if (take_word(&at, "skip")) {
        read_skip(trace, at);
    } else if (take_word(&at, "end ")) {
        trace->is_cut = !strstr(at, "stop=outermost");
        end_trace(scanner, trace);
    }
    return true;
}
