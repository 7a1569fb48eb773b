#include "log/jvm_lines.h"

#include <signal.h>

#include "base/text.h"
#include "log/threads.h"

/* The JVM lists 100 unless it is told otherwise. */
enum { FRAMES_MAX = 1024 };
enum { IN_HEADER, AT_PROBLEMATIC_FRAME, IN_NATIVE_FRAMES, IN_JAVA_FRAMES, AFTER_FRAMES, IN_MAPS };

/* This is all that standard output gets. In the file, a header follows. */
static bool read_lack_of_memory(Scanner *scanner, uint64_t writer)
{
    const char *body = find_words(scanner->line.text, "# There is insufficient memory for the ");
    if (!body || !ends_with(body, " Java Runtime Environment to continue."))
        return false;
    LogTrace *trace = trace_of(scanner, LOG_JVM, writer);
    if ((!trace || trace->pid) && (trace = begin_trace(scanner, LOG_JVM, writer, body))) {
        trace->signal = SIGABRT;
        trace->has_heading = true;
    }
    return true;
}

/* "#  SIGSEGV (0xb) at pc=0x00007f1ca2578103, pid=41, tid=42", or an error of the JVM's own. */
static bool read_header(Scanner *scanner, uint64_t writer)
{
    const char *body = find_words(scanner->line.text, "# ");
    while (body && skip_spaces(body + 1)[0] == '#') /* TAP's prefix */
        body = skip_spaces(body + 1);
    const char *at = body ? skip_spaces(body + 1) : "";
    const char *end = strstr(at, ", pid=");
    bool is_error = starts_with(at, "Internal Error (") || starts_with(at, "Out of Memory Error (");
    int signal = is_error ? SIGABRT : starts_with(at, "SIG") ? signal_named(at + strlen("SIG")) : 0;
    int pid;
    if (!signal || !end || !int_after(end, "pid=", &pid) || !strstr(end, ", tid="))
        return false;
    LogTrace *trace = begin_trace(scanner, LOG_JVM, writer, body);
    if (!trace)
        return true;
    trace->signal = signal;
    trace->pid = pid;
    trace->has_heading = true;
    trace->has_innermost_frames = !is_error;
    trace->program = "java";
    trace->verdict = is_error ? keep_text(trace, at, end) : NULL;
    if (!strstr(end, ", tid=0x")) /* before JDK 9 it is a pthread_t */
        int_after(end, ", tid=", &trace->tid);
    return true;
}

/* "[libshop.so+0x1103]  read_stock+0xa", or a bare address. */
static void read_native_frame(LogTrace *trace, LogFrame *frame, const char *at)
{
    const char *close = *at == '[' ? strchr(at, ']') : NULL;
    const char *plus = close ? memrchr(at, '+', (size_t)(close - at)) : NULL;
    if (plus && hex_after(plus, "+", &frame->offset)) {
        const char *name = skip_spaces(close + 1);
        frame->module = keep_text(trace, at + 1, plus);
        frame->name = keep_text(trace, name, strstr(name, "+0x") ?: strchr(name, '\0'));
        frame->base = FROM_MODULE_START;
    }
    invent_load_address(trace, frame);
    if (!plus && starts_with(at, "0x") && take_hex(&at, &frame->address) &&
        frame->kind == ADDRESS_EXACT)
        frame->lacks_address = false; /* it may be the target of a bad call */
}

/* "Shop.price(I)I+0", "812 c2 Shop.price(I)I (9 bytes) @ 0x…" or "~StubRoutines::call_stub". */
static void read_generated_frame(LogTrace *trace, LogFrame *frame, const char *at)
{
    const char *end = strchr(at, '(') ?: strchrnul(at, ' ');
    frame->name = keep_text(trace, word_start(at, end), end);
    frame->is_generated = true;
    invent_address(frame);
}

static bool read_frame(Scanner *scanner, LogTrace *trace, const char *body)
{
    if (!*body || !strchr("CVjJvA", *body) || body[1] != ' ')
        return false;
    if (trace->frames.count == FRAMES_MAX)
        return VEC_LAST(&trace->threads)->is_cut = true;
    LogFrame *frame = add_thread_frame(scanner, trace, body);
    if (frame && strchr("CV", *body))
        read_native_frame(trace, frame, skip_spaces(body + 1));
    else if (frame)
        read_generated_frame(trace, frame, skip_spaces(body + 1));
    return true;
}

/* A line of /proc/PID/maps gives the path of a library that the frames have by name. */
static bool read_mapping(LogTrace *trace, const char *at)
{
    uint64_t start;
    if (!take_hex(&at, &start) || *at != '-')
        return false;
    const char *path = strchr(at, '/'), *kept = NULL;
    if (!path || !strstr(at, " r-xp "))
        return true;
    VEC_EACH (frame, &trace->frames) {
        if (same_text(frame->module, base_name(path)))
            frame->module = (kept = kept ?: arena_strdup(&trace->arena, path)) ?: frame->module;
    }
    return true;
}

static bool has_java_frames(const LogTrace *trace)
{
    VEC_EACH (frame, &trace->frames) {
        if (frame->is_generated && !frame->aside)
            return true;
    }
    return false;
}

/* The header repeats the innermost frame, and is all that standard output gets. */
static void begin_native_frames(Scanner *scanner, LogTrace *trace)
{
    VEC_EACH (frame, &trace->frames)
        frame->aside = true;
    if (scanner->wants_last_words) /* the filter still adds to it */
        trace->frames.count = 0;
    trace->threads.count = 0;
    trace->section = begin_thread(scanner, trace) ? IN_NATIVE_FRAMES : AFTER_FRAMES;
}

static bool read_header_line(Scanner *scanner, LogTrace *trace, const char *at)
{
    if (trace->section == AT_PROBLEMATIC_FRAME) {
        trace->section = IN_HEADER;
        if (read_frame(scanner, trace, at) && trace->threads.count)
            trace->threads.items[0].is_cut = true;
    } else if (starts_with(at, "Problematic frame:")) {
        trace->section = AT_PROBLEMATIC_FRAME;
    } else if (trace->verdict && (strstr(at, ") failed") || starts_with(at, "fatal error: ") ||
                                  starts_with(at, "Error: "))) {
        trace->verdict = arena_printf(&trace->arena, "%.500s: %.500s", trace->verdict, at);
    } else if (starts_with(at, "Java VM: ")) {
        read_processor(trace, after(at, "linux-") ?: "");
    }
    return true;
}

static bool read_body_line(Scanner *scanner, LogTrace *trace, const char *at)
{
    bool in_frames = trace->section == IN_NATIVE_FRAMES || trace->section == IN_JAVA_FRAMES;
    int code;
    if (in_frames && read_frame(scanner, trace, at))
        return true;
    if (trace->section == IN_MAPS && read_mapping(trace, at))
        return true;
    if (*at == '#' && trace->section <= AT_PROBLEMATIC_FRAME)
        return read_header_line(scanner, trace, skip_spaces(at + 1));
    if (starts_with(at, "Native frames: ") && trace->section < IN_NATIVE_FRAMES) {
        begin_native_frames(scanner, trace);
    } else if (starts_with(at, "Java frames: ") && in_frames) {
        /* Without frame pointers, the native list stops before it reaches Java. */
        trace->section = has_java_frames(trace) ? AFTER_FRAMES : IN_JAVA_FRAMES;
    } else if (starts_with(at, "...<more frames>") && in_frames) {
        VEC_LAST(&trace->threads)->is_cut = true;
    } else if (starts_with(at, "siginfo:") && !trace->verdict) {
        if (int_after(at, "si_code: ", &code) || int_after(at, "si_code=", &code))
            set_signal_details(trace, code, after(at, "si_addr: ") ?: after(at, "si_addr="));
        if (!int_after(at, "si_pid: ", &trace->sender))
            int_after(at, "sent from pid: ", &trace->sender);
    } else if (starts_with(at, "Current thread (")) {
        trace->thread_name = keep_quoted(trace, at);
        int_after(at, ", id=", &trace->tid);
    } else if (starts_with(at, "Dynamic libraries:")) {
        trace->section = IN_MAPS;
    } else if (trace->section == IN_MAPS && *at) {
        end_trace(scanner, trace);
        return true;
    } else {
        trace->section = in_frames && *at ? AFTER_FRAMES : trace->section;
        return false;
    }
    return true;
}

bool read_jvm_line(Scanner *scanner)
{
    uint64_t writer = present_writer(scanner);
    if (read_header(scanner, writer) || read_lack_of_memory(scanner, writer))
        return true;
    LogTrace *trace = open_trace(scanner, LOG_JVM, writer);
    if (!trace)
        return false;
    const char *text = scanner->line.text, *at = text + strnlen(text, trace->prefix_size);
    if (!read_body_line(scanner, trace, at))
        return false;
    trace_of(scanner, LOG_JVM, writer);
    return true;
}
