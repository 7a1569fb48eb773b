#include "log/crash_banner.h"

#include <signal.h>

#include "base/map.h"
#include "base/text.h"
#include "log/frame_text.h"
#include "log/last_words.h"
#include "log/threads.h"

enum {
    BANNER_REACH = 64, /* lines; MySQL has about 30 between the signal and its frames */
    REASON_REACH = 12, /* lines before the banner */
    ABORT_REACH = 3,   /* lines between a reason and its frames, without a banner */
    MINUTE_SIZE = sizeof "2027.01.02 10:00" - 1,
    SHELL_SIGNAL_BASE = 128,
};

/* What the lines from the banner on say of the signal. */
typedef struct {
    bool has_address, has_code;
    bool may_be_sent; /* and then the address is the sender's pid */
    uint64_t address, thread;
    int code, pid, tid, sender;
} Details;

/* The fatal signal whose number, name or description starts the text, or 0. */
static int signal_at(const char *at)
{
    static const struct {
        const char *words;
        int number;
    } described[] = {{"Segmentation fault", SIGSEGV},
                     {"Aborted", SIGABRT},
                     {"Aborting", SIGABRT},
                     {"Bus error", SIGBUS},
                     {"Illegal instruction", SIGILL},
                     {"Floating point exception", SIGFPE},
                     {"Trace/breakpoint trap", SIGTRAP}};
    uint64_t number;
    at += strspn(at, " :(");
    for (size_t i = 0; i < COUNT_OF(described); i++) {
        if (starts_with(at, described[i].words))
            return described[i].number;
    }
    if (take_word(&at, "SIG"))
        return fatal_or_zero(signal_named(at));
    return take_decimal(&at, &number) && number < NSIG ? fatal_or_zero((int)number) : 0;
}

/* The signal that a known program's banner names, or 0. */
static int signal_announced(const char *text)
{
    static const struct {
        const char *before, *elsewhere;
    } banners[] = {
        {" crashed by signal", ""},              /* Redis */
        {" got signal ", " ;"},                  /* MariaDB, MySQL */
        {"*** Signal ", "received by PID"},      /* folly */
        {"*** Caught signal (", ") **"},         /* Ceph */
        {"Caught ", "suspect faulting address"}, /* Envoy */
        {"Received signal ", "(from thread "},   /* ClickHouse */
    };
    for (size_t i = 0; i < COUNT_OF(banners); i++) {
        const char *at = after(text, banners[i].before);
        if (at && strstr(text, banners[i].elsewhere))
            return signal_at(at);
    }
    const char *seastar = strstr(text, "Segmentation fault") ?: strstr(text, "Aborting") ?: strstr(text, "Illegal instruction");
    return seastar && (strstr(seastar, " on shard ") || ends_with(text, "Aborting."))
               ? signal_at(seastar)
               : 0;
}

/* "Caught signal 11" is about the program itself; "child 7 got signal 11" is not. */
static int signal_caught(const char *text)
{
    static const char *const phrases[] = {"caught signal", "received signal", "got signal",
                                          "fatal signal",  "caught ",         "received "};
    if (strcasestr(text, "child") || strcasestr(text, "worker"))
        return 0;
    for (size_t i = 0; i < COUNT_OF(phrases); i++) {
        const char *at = strcasestr(text, phrases[i]);
        const char *rest = at ? at + strlen(phrases[i]) : NULL;
        if (rest && (rest[-1] != ' ' || starts_with(rest, "SIG")))
            return signal_at(rest);
    }
    return 0;
}

static void read_details(const char *text, Details *details)
{
    static const char *const address_keys[] = {"Accessing address: ", "faulting address ",
                                               ": Address: ", "si_addr: "};
    for (size_t i = 0; i < COUNT_OF(address_keys); i++) {
        const char *at =
            starts_with(text, "Address: ") ? after(text, " ") : after(text, address_keys[i]);
        details->has_address |= at && (take_hex(&at, &details->address) ||
                                       starts_with(at, "(nil)") || starts_with(at, "NULL"));
    }
    details->has_code |= int_after(text, "si_code: ", &details->code);
    int_after(text, "Killed by PID: ", &details->sender);
    details->may_be_sent |= strstr(text, "Unknown si_code") || strstr(text, "Sent by ");
    if (hex_after(text, "in thread ", &details->thread) && !strstr(text, "thread_name:"))
        details->thread = 0;
    int_after(text, "(from thread ", &details->tid);
    if (!strstr(text, "*** Signal "))
        return;
    details->has_address = hex_after(text, ") (0x", &details->address);
    int_after(text, " by PID ", &details->pid);
    int_after(text, "(linux TID ", &details->tid);
    details->has_code = int_after(text, "(code: ", &details->code);
    if (strstr(text, "(code: sent by ")) {
        details->has_code = true;
        details->code = strstr(text, "tkill") ? SI_TKILL : SI_USER;
    }
    if (details->has_code && details->code <= 0)
        int_after(text, "(maybe from PID ", &details->sender);
}

static void set_signal(LogTrace *trace, int number, const Details *details)
{
    bool is_sent = details->has_code ? details->code <= 0 : number == SIGABRT;
    trace->signal = number;
    trace->pid = details->pid;
    trace->tid = details->tid;
    trace->has_address =
        details->has_address && !is_sent && !details->may_be_sent && number != SIGTRAP;
    trace->address = trace->has_address ? details->address : 0;
    /* Without the program's own pid, its abort() would seem to come from another process. */
    trace->has_code =
        trace->has_address || (details->has_code && (number != SIGABRT || trace->pid));
    trace->code = details->has_code ? details->code : FAULT_CODE_UNKNOWN;
    trace->sender = is_sent ? details->sender : 0;
}

/* The program's own words for why it aborts, or NULL. */
static const char *reason_in(const char *text)
{
    static const char *const openings[] = {
        "FAILED ceph_assert(", "ceph_abort_msg(",      "assert failure: ",
        "Failing assertion: ", "Logical error: ",      "LLVM ERROR: ",
        "error in backend: ",  "UNREACHABLE executed", "Guru Meditation: ",
    };
    for (size_t i = 0; i < COUNT_OF(openings); i++) {
        const char *found = strstr(text, openings[i]);
        if (found)
            return found;
    }
    return ends_with(text, "' is not true") ? after(text, "==> ") : fatal_message(text);
}

/* An assertion's expression is part of the id. Without it, all of a stripped Ceph's would be one
 * bug, since they end in the same unnamed function. */
static void set_reason(LogTrace *trace, const char *reason)
{
    trace->verdict = arena_strdup(&trace->arena, reason);
    trace->list.is_assertion =
        ends_with(reason, "' is not true") || starts_with(reason, "FAILED ceph_assert(");
}

/* Walks back through the lines of one writer. */
typedef struct {
    EarlierLines lines; /* first, so that AUTO_FREE applies */
    size_t prefix;
    uint64_t writer;
} Walk;

static const char *previous_line(Walk *walk)
{
    const char *text = earlier_line(&walk->lines);
    while (text &&
           line_writer(walk->lines.line, text + strnlen(text, walk->prefix)) != walk->writer)
        text = earlier_line(&walk->lines);
    return text;
}

static bool is_frame(const char *text)
{
    FrameText parts;
    return (parse_frame_line(text, &parts) && !parts.is_doubtful) || strstr(text, "  @ ");
}

static bool is_first_line(const char *text)
{
    return strstr(text, "*** Aborted at ") || strstr(text, "PLEASE submit a bug report") ||
           strstr(text, " BUG REPORT START") || ends_with(text, "Stack dump:") ||
           strstr(text, "BaseDaemon: ####");
}

/* `walk` has just passed the banner. */
static void read_reason(LogTrace *trace, Walk *walk, bool skips_frames)
{
    const char *words_end = walk->lines.end, *text;
    for (int distance = 0; distance < REASON_REACH && (text = previous_line(walk));) {
        if (!distance && is_first_line(text)) {
            words_end = walk->lines.end;
            continue;
        }
        const char *reason = reason_in(text);
        bool is_skipped = is_frame(text);
        if (reason)
            set_reason(trace, reason);
        if (reason || (is_skipped && !skips_frames))
            break;
        distance = is_skipped ? 1 : distance + 1;
    }
    int signal = trace->signal;
    walk->lines.end = words_end;
    read_last_words(trace, &walk->lines, walk->prefix);
    trace->signal = signal;
}

static void take_banner(LogTrace *trace, Walk *walk, int number, const Details *details)
{
    const char *text = walk->lines.line->text;
    bool is_ceph = strstr(text, "*** Caught signal (") != NULL;
    set_signal(trace, number, details);
    trace->list.is_announced = true;
    if (strstr(text, "(from thread ")) {
        trace->list.style = STYLE_CLICKHOUSE;
        trace->list.starts_at_pc = true;
        trace->list.report_key =
            hash_bytes((uint64_t)details->tid, text, strnlen(text, MINUTE_SIZE));
    } else if (is_ceph) {
        trace->list.report_key = details->thread;
    } else if (strstr(text, "suspect faulting address")) {
        trace->list.style = STYLE_ENVOY;
    }
    if (number == SIGABRT) /* Ceph prints an assertion with frames of its own */
        read_reason(trace, walk, is_ceph);
}

/* Ceph and Node.js print a reason and their frames, and then abort. Ceph's handler prints them
 * again, but people often paste only the first list. */
static const char *reason_before_abort(const char *text)
{
    const char *nodes = find_words(text, "FATAL ERROR: ") ?: strstr(text, "#  Assertion failed: ");
    return nodes ? nodes + strspn(nodes, "# ")
                 : strstr(text, "FAILED ceph_assert(") ?: strstr(text, "ceph_abort_msg(");
}

/* Ceph names the thread in the line before. */
static void take_reason_before_abort(LogTrace *trace, Walk *walk, const char *reason)
{
    trace->signal = SIGABRT;
    set_reason(trace, reason);
    trace->list.precedes_abort = true;
    hex_after(previous_line(walk) ?: "", "' thread ", &trace->list.report_key);
}

void read_crash_banner(LogTrace *trace, EarlierLines lines, size_t prefix)
{
    AUTO_FREE Walk all = {lines, prefix, trace->writer};
    Walk *walk = &all;
    if (trace->list.style == STYLE_LLVM) {
        trace->signal = 0;
        read_reason(trace, walk, false);
        return;
    }
    Details details = {0};
    const char *text;
    for (int i = 0; i < BANNER_REACH && (text = previous_line(walk)) && !is_frame(text); i++) {
        read_details(text, &details);
        int number = signal_announced(text);
        if (number) {
            take_banner(trace, walk, number, &details);
            return;
        }
        const char *reason = reason_before_abort(text);
        if (reason && i < ABORT_REACH) {
            take_reason_before_abort(trace, walk, reason);
            return;
        }
        /* After a failed assertion, Redis prints its frames and then aborts. */
        if (trace->list.style == STYLE_REDIS && (reason = reason_in(text))) {
            trace->signal = SIGABRT;
            set_reason(trace, reason);
            return;
        }
        if (strstr(text, " WATCHDOG TIMER EXPIRED ") || strstr(text, "Reactor stalled"))
            return;
        trace->list.distant_signal = trace->list.distant_signal ?: signal_caught(text);
    }
}

bool read_psiginfo(LogTrace *trace, const char *text)
{
    const char *at = text + strnlen(text, trace->list.first_column), *open = strstr(at, " (");
    int number = open && ends_with(open, ")") ? signal_at(at) : 0;
    if (!number)
        return false;
    Details details = {.has_address = strstr(open, "[(nil)]") != NULL};
    details.has_address |= hex_after(open, "[0x", &details.address);
    if (int_after(open, "kill() ", &details.sender)) {
        details.has_code = true;
        details.code = strstr(open, "tkill()") ? SI_TKILL : SI_USER;
    }
    if (details.code == SI_TKILL) /* which works only within a process, in practice */
        details.pid = details.sender;
    set_signal(trace, number, &details);
    return true;
}

bool read_exit_report(LogTrace *trace, const char *text, bool is_near)
{
    int status = 0, number = 0;
    const char *described = after(text, "unable to execute command: ");
    if (int_after(text, " command failed with exit code ", &status))
        number = fatal_or_zero(status - SHELL_SIGNAL_BASE);
    else if (described)
        number = signal_at(described);
    for (const char *at = text; !status && !number && is_near && at; at = after(at, " "))
        number = *at >= 'A' && *at <= 'Z' ? signal_at(at) : 0;
    trace->signal = number ?: trace->signal;
    return number || status;
}
