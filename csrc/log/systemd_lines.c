#include "log/systemd_lines.h"

#include <signal.h>

#include "base/text.h"
#include "log/last_words.h"
#include "log/listed_frames.h"
#include "log/threads.h"

/* systemd-coredump lists no more of a thread. */
enum { FRAMES_LISTED = 64, HEADER_LINES_MAX = 40 };

/* In the journal only the first line of a message has a prefix, so all traces have the writer 0. */
static LogTrace *begin_report(Scanner *scanner, const char *body)
{
    LogTrace *trace = begin_trace(scanner, LOG_SYSTEMD, 0, body);
    if (trace)
        trace->has_innermost_frames = true;
    return trace;
}

static void read_signal(LogTrace *trace, const char *text, const char *word)
{
    int number;
    if (!trace->signal && int_after(text, word, &number) && number > 0 && number < NSIG)
        trace->signal = number;
}

/* The message does not name the signal. coredumpctl does, and so do other lines of the journal:
 * audit's, and since systemd 256 an earlier one of systemd-coredump's. */
static void read_header(Scanner *scanner, LogTrace *trace)
{
    AUTO_FREE EarlierLines lines = lines_before(scanner);
    bool is_info = strstr(scanner->line.text, "Message: Process ");
    const char *text;
    for (int i = 0; i < HEADER_LINES_MAX && (text = earlier_line(&lines)); i++) {
        int pid = 0;
        const char *program =
            is_info ? after(text, " Executable: ") ?: after(text, "Executable: ") : NULL;
        if (program)
            trace->program = arena_strdup(&trace->arena, program);
        if (is_info && find_words(text, "PID: "))
            break;
        if (is_info && find_words(text, "Signal: "))
            read_signal(trace, text, "Signal: ");
        if (int_after(text, "Process ", &pid) && pid == trace->pid)
            read_signal(trace, text, " with signal ");
        if (strstr(text, "ANOM_ABEND") && int_after(text, " pid=", &pid) && pid == trace->pid)
            read_signal(trace, text, " sig=");
    }
}

/* glibc's or libstdc++'s last words have the prefix of the process, and the kernel and systemd
 * write a few lines in between. */
static void read_process_words(Scanner *scanner, LogTrace *trace)
{
    AUTO_FREE EarlierLines lines = lines_before(scanner);
    trace->writer = (uint64_t)trace->pid;
    read_last_words(trace, &lines, 0);
    trace->writer = 0;
}

/* "Process 41 (shop) of user 1000 dumped core." */
static bool read_opening(Scanner *scanner)
{
    const char *text = scanner->line.text, *end = strstr(text, ") of user ");
    const char *body = end && ends_with(end, " dumped core.") ? strstr(text, "Process ") : NULL;
    const char *at = body;
    uint64_t pid;
    if (!body || !take_word(&at, "Process ") || !take_decimal(&at, &pid) || !take_word(&at, " ("))
        return false;
    LogTrace *trace = begin_report(scanner, body);
    if (!trace)
        return true;
    trace->pid = (int)min_u64(pid, INT32_MAX);
    trace->has_heading = true;
    trace->program = keep_text(trace, at, end);
    if (scanner->wants_last_words) {
        read_header(scanner, trace);
        read_process_words(scanner, trace);
    }
    return true;
}

/* "Module libc.so.6 with build-id 93ac…", or before systemd 250 "Found module … build-id: 93ac…".
 */
static bool read_module(Scanner *scanner)
{
    const char *text = scanner->line.text, *name = after(text, "odule ");
    if (!name || !(find_words(text, "Module ") || find_words(text, "Found module ")))
        return false;
    const char *end = strstr(name, " with build-id"), *id = end;
    if (!end)
        return (strstr(name, " from ") || strstr(name, " without build-id")) &&
               trace_of(scanner, LOG_SYSTEMD, 0);
    LogTrace *trace = trace_of(scanner, LOG_SYSTEMD, 0);
    if (!trace || trace->frames.count)
        trace = begin_report(scanner, text);
    LogModule *module = trace ? module_named(trace, name, (size_t)(end - name)) : NULL;
    id += strlen(" with build-id");
    id += strspn(id, ": ");
    if (module)
        module->build_id = take_build_id(&id, &trace->arena);
    return true;
}

/* "#1  0x00005562c2b9f12d price (shop + 0x112d)". Before systemd 244 there is no offset. */
static bool read_frame(Scanner *scanner, const char *body, uint64_t number, const char *at)
{
    uint64_t address, offset = 0;
    if (!starts_with(at, "0x") || !take_hex(&at, &address) || !take_word(&at, " "))
        return false;
    const char *name = at, *name_end = strchr(at, ' '), *file = name_end;
    if (!name_end || !take_word(&file, " (") || !ends_with(file, ")"))
        return false;
    const char *plus = strstr(file, " + 0x"), *end = plus ?: strchr(file, '\0') - 1;
    LogTrace *trace = trace_of(scanner, LOG_SYSTEMD, 0);
    if (plus ? !hex_after(plus, " + ", &offset) : !trace)
        return false;
    trace = trace ?: begin_report(scanner, body);
    if (!trace)
        return true;
    bool is_next_thread = !number && trace->threads.count &&
                          VEC_LAST(&trace->threads)->frames.start < trace->frames.count;
    LogFrame *frame = !is_next_thread || begin_thread(scanner, trace)
                          ? add_thread_frame(scanner, trace, body)
                          : NULL;
    if (!frame)
        return true;
    frame->address = address;
    frame->kind = number ? ADDRESS_RETURN : ADDRESS_EXACT;
    frame->name = starts_with(name, "n/a ") ? NULL : keep_text(trace, name, name_end);
    VEC_LAST(&trace->threads)->is_cut = number + 1 >= FRAMES_LISTED;
    if (is_trampoline_name(frame->name))
        frame->kind = ADDRESS_TRAMPOLINE;
    const LogModule *module =
        starts_with(file, "n/a") ? NULL : module_named(trace, file, (size_t)(end - file));
    if (!module)
        return true;
    bool is_program = trace->program && same_text(base_name(trace->program), module->path);
    *(plus ? &frame->module : &frame->library) = is_program ? trace->program : module->path;
    frame->build_id = plus ? module->build_id : NULL;
    frame->base = plus ? FROM_MODULE_START : FROM_NOWHERE;
    frame->offset = offset;
    return true;
}

static bool read_thread(Scanner *scanner)
{
    const char *text = scanner->line.text, *body = strstr(text, "Stack trace of thread ");
    int tid;
    if (!body || !int_after(body, "thread ", &tid) || !ends_with(body, ":"))
        return false;
    LogTrace *trace = trace_of(scanner, LOG_SYSTEMD, 0) ?: begin_report(scanner, body);
    LogThread *thread = trace ? begin_thread(scanner, trace) : NULL;
    if (thread) {
        thread->tid = tid;
        trace->has_heading = true;
    }
    return true;
}

bool read_systemd_line(Scanner *scanner)
{
    const char *text = scanner->line.text;
    if (read_numbered_frame(scanner, read_frame))
        return true;
    if (read_opening(scanner) || read_module(scanner) || read_thread(scanner))
        return true;
    LogTrace *trace = open_trace(scanner, LOG_SYSTEMD, 0);
    if (!trace)
        return false;
    const char *architecture = after(text, "ELF object binary architecture: ");
    if (architecture)
        read_processor(trace, architecture);
    if (!trace->signal && strstr(text, "Main process exited, code=dumped, "))
        read_signal(trace_of(scanner, LOG_SYSTEMD, 0), text, "status=");
    return architecture != NULL;
}
