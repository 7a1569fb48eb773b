#include "log/tombstone_lines.h"

#include <signal.h>

#include "arch/processors.h"
#include "base/text.h"
#include "log/listed_frames.h"
#include "log/threads.h"

/* debuggerd lists no more of a thread. */
enum { FRAMES_LISTED = 256 };

/* logcat's prefixes differ between the crashed process and debuggerd, so all have the writer 0. */
static LogTrace *begin_tombstone(Scanner *scanner, const char *body)
{
    LogTrace *trace = begin_trace(scanner, LOG_TOMBSTONE, 0, body);
    if (trace)
        trace->has_innermost_frames = true;
    return trace;
}

/* The open one, unless its heading is over. */
static LogTrace *trace_for_heading(Scanner *scanner, const char *body)
{
    LogTrace *trace = trace_of(scanner, LOG_TOMBSTONE, 0);
    return trace && !trace->frames.count ? trace : begin_tombstone(scanner, body);
}

/* "signal 11 (SIGSEGV), code 1 (SEGV_MAPERR), fault addr 0x0". libc logs the same after "Fatal ".
 */
static bool read_signal(Scanner *scanner)
{
    const char *body = find_words(scanner->line.text, "signal "), *at = body;
    uint64_t number;
    int code;
    if (!body || !take_word(&at, "signal ") || !take_decimal(&at, &number) ||
        !take_word(&at, " (SIG") || !int_after(at, "), code ", &code) || number >= NSIG ||
        !(strstr(at, " fault addr ") || strstr(at, " in tid ")))
        return false;
    LogTrace *trace = trace_for_heading(scanner, body);
    if (!trace)
        return true;
    trace->signal = (int)number;
    trace->has_heading = true;
    set_signal_details(trace, code, after(at, "fault addr "));
    int_after(at, "), pid ", &trace->pid);
    /* bionic's abort uses SI_QUEUE, and a sender is named only if it is another process. */
    trace->has_code = code > 0 || int_after(at, " from pid ", &trace->sender);
    return true;
}

/* "pid: 41, tid: 42, name: worker  >>> com.example.shop <<<". The Play Console has no name. */
static bool read_thread(Scanner *scanner)
{
    const char *body = find_words(scanner->line.text, "pid: ");
    const char *name = body ? after(body, ", name: ") : NULL;
    const char *program = body ? after(name ?: body, ">>> ") : NULL;
    int pid, tid;
    if (!program || !ends_with(program, " <<<") || !int_after(body, "pid: ", &pid) ||
        !int_after(body, ", tid: ", &tid))
        return false;
    LogTrace *trace = trace_of(scanner, LOG_TOMBSTONE, 0);
    if (!trace || (trace->pid && trace->pid != pid))
        trace = begin_tombstone(scanner, body);
    LogThread *thread = begin_thread(scanner, trace);
    if (!thread)
        return true;
    const char *name_end = program - strlen(">>> ");

    thread->tid = tid;
    thread->name = name ? keep_text(trace, name, before_spaces(name, name_end)) : NULL;
    trace->pid = pid;
    trace->past_first_stack = false;
    trace->program = keep_text(trace, program, strchr(program, '\0') - strlen(" <<<"));
    return true;
}

/* What follows the path: "(offset 0x1000) (shop::price(int)+24) (BuildId: 5004…)", all optional. */
static void read_symbol(LogTrace *trace, LogFrame *frame, const char *at)
{
    const char *end = read_build_id_suffix(trace, frame, at);
    take_word(&at, " (deleted)");
    if (starts_with(at, " (offset 0x"))
        at = strchrnul(at, ')') + (strchr(at, ')') != NULL);
    if (!take_word(&at, " (") || at >= end || end[-1] != ')')
        return;
    const char *plus = --end;
    while (plus > at && plus[-1] >= '0' && plus[-1] <= '9')
        plus--;
    frame->name = keep_text(trace, at, plus < end && plus[-1] == '+' ? plus - 1 : end);
}

/* "#01 pc 000000000001a2b4  /data/app/…/base.apk!libshop.so …". The pc is an address in the file.
 */
static bool read_frame(Scanner *scanner, const char *body, uint64_t number, const char *at)
{
    uint64_t offset;
    const char *digits = at + strlen("pc ");
    if (!take_word(&at, "pc ") || !take_hex(&at, &offset) || at - digits < 8 || *at != ' ')
        return false;
    /* ART lists the threads of a live process in this way too, after "native: ". */
    bool is_from_art = strstr(scanner->line.text, "native: #");
    LogTrace *trace = trace_of(scanner, LOG_TOMBSTONE, 0) ?: begin_tombstone(scanner, body);
    LogFrame *frame = add_thread_frame(scanner, trace, body);
    if (!trace || !frame)
        return true;
    /* A later stack under the same heading shows where memory was allocated or freed. */
    trace->past_first_stack |= !number && trace->next_number && frame->kind != ADDRESS_EXACT;
    frame->aside = is_from_art || trace->past_first_stack;
    trace->next_number = is_from_art ? 0 : number + 1;
    frame->kind = number ? ADDRESS_RETURN : ADDRESS_EXACT;
    VEC_LAST(&trace->threads)->is_cut |= number + 1 == FRAMES_LISTED;
    const char *path = skip_spaces(at), *end = strstr(path, " (") ?: strchr(path, '\0');
    const char *in_archive = memrchr(path, '!', (size_t)(end - path));
    read_symbol(trace, frame, end);
    if (*path != '<' && !starts_with(path, "[anon:"))
        frame->module = keep_text(trace, in_archive ? in_archive + 1 : path, end);
    if (is_trampoline_name(frame->name))
        frame->kind = ADDRESS_TRAMPOLINE;
    /* A caller's pc has been moved back into its call instruction. */
    const Arch *arch = arch_named(trace->arch);
    unsigned moved = arch ? arch->instruction_alignment : 1;
    bool is_caller = frame->kind == ADDRESS_RETURN &&
                     !(frame > trace->frames.items && frame[-1].kind == ADDRESS_TRAMPOLINE);
    frame->offset = offset + (is_caller ? moved : 0);
    frame->base = FROM_LINK_ZERO;
    invent_load_address(trace, frame);
    if (!frame->module && !number && trace->has_address && trace->address == offset) {
        frame->address = offset; /* a call through a bad pointer */
        frame->lacks_address = false;
    }
    return true;
}

static void read_abort_message(LogTrace *trace, const char *message)
{
    const char *end = strchr(message, '\0') - ends_with(message, "'");
    const char *type = after(message, " uncaught exception of type ");
    const char *what = type ? strstr(type, ": ") : NULL;
    if (!type) {
        trace->abort_message = keep_text(trace, message, end);
        return;
    }
    trace->terminated = true;
    trace->exception = keep_text(trace, type, what ?: end);
    trace->what = what ? keep_text(trace, what + strlen(": "), end) : NULL;
}

static bool read_detail(LogTrace *trace, const char *text)
{
    const char *abi = after(text, "ABI: '"), *message = after(text, "Abort message: '");
    const char *cause = after(text, "Cause: ");
    if (abi)
        read_processor(trace, abi);
    if (message)
        read_abort_message(trace, message);
    trace->is_overflow |= cause && strstr(cause, "stack overflow");
    return abi || message || cause;
}

bool read_tombstone_line(Scanner *scanner)
{
    const char *text = scanner->line.text;
    if (read_numbered_frame(scanner, read_frame))
        return true;
    const char *stars = strstr(text, "*** *** *** *** ");
    if (stars) {
        LogTrace *begun = trace_for_heading(scanner, stars);
        if (begun) /* the Play Console leaves out the line with the signal */
            begun->has_heading = true;
        return true;
    }
    if (read_signal(scanner) || read_thread(scanner))
        return true;
    LogTrace *trace = open_trace(scanner, LOG_TOMBSTONE, 0);
    return trace && !trace->next_number && read_detail(trace, text);
}
