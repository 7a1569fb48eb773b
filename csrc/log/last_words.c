#include "log/last_words.h"

#include <signal.h>

#include "arch/arch.h"
#include "base/text.h"
#include "log/runtime_words.h"

const char *fatal_message(const char *text)
{
    for (const char *at = text; (at = strchr(at, 'F')); at++) {
        size_t date = strspn(at + 1, DIGITS);
        const char *time = at + 1 + date;
        if ((date == 4 || date == 8) && *time == ' ' && strspn(time + 1, "0123456789:.") >= 8)
            return after(time, "] ");
    }
    return NULL;
}

enum {
    NEAR = 3,         /* lines; any further back may be about something else */
    FATAL_REACH = 32, /* a CHECK's message can have many lines */
};

static bool is_from_glibc(const char *text)
{
    return strstr(text, " detected ***") || is_heap_complaint(text) ||
           (is_failed_assertion(text) &&
            (ends_with(text, " failed.") || strstr(text, "Fatal glibc error: ")));
}

/* "shop.cc:46: f(): Assertion `x' failed." must not be cut after its line number. */
static bool is_all_from_glibc(const char *text)
{
    const char *assertion = strstr(text, "Assertion `");
    const char *line = assertion ? find_line_number(text, ":") : NULL;
    return (!assertion || (line && line < assertion)) && is_from_glibc(text);
}

/* A program's own handler names the signal in free text, such as "caught SIGSEGV". */
static int signal_mentioned(const char *text)
{
    int number = 0;
    for (const char *at = text; !number && (at = after(at, "SIG"));)
        number = signal_named(at);
    if (!number && strcasestr(text, "segmentation fault"))
        return SIGSEGV;
    const char *word = number ? NULL : strcasestr(text, "signal");
    if (word) {
        word += strlen("signal");
        number = (int)strtol(word + strspn(word, " :=("), NULL, 10);
    }
    return is_fault_signal(number) || number == SIGABRT ? number : 0;
}

/* Such as a stop in `on_fault (signal=11)`, or a line of source. */
static bool is_from_gdb(const char *text)
{
    return strstr(text, "reakpoint ") || strstr(text, ") at ") || strstr(text, "(gdb) ") ||
           strstr(text, " received signal ") || strpbrk(text, ";{");
}

static void read_near_line(LogTrace *trace, const char *text)
{
    const char *type = after(text, "terminate called after throwing an instance of '");
    const char *what = after(text, "  what():  ");
    if (type && !trace->terminated)
        trace->exception = arena_strndup(&trace->arena, type, strlen(type) - ends_with(type, "'"));
    else if (what && !trace->terminated)
        trace->what = arena_strdup(&trace->arena, what);
    else if (is_from_glibc(text) && !trace->abort_message)
        trace->abort_message = arena_strdup(&trace->arena, text);
    else if (!trace->signal && (trace->format == LOG_BACKTRACE || trace->format == LOG_MARKUP ||
                                (trace->format == LOG_GDB && !is_from_gdb(text))))
        trace->signal = signal_mentioned(text);
    trace->terminated |= type || strstr(text, "terminate called without an active exception");
}

void read_last_words(LogTrace *trace, EarlierLines *lines, size_t prefix)
{
    const char *text;
    for (int distance = 0; distance < FATAL_REACH && (text = earlier_line(lines));) {
        const char *body = text + strnlen(text, prefix);
        const char *fatal = trace->format == LOG_GLOG ? fatal_message(text) : NULL;
        if (strstr(text, "{{{") ||
            line_writer(lines->line, prefix ? body : strchr(text, 0)) != trace->writer)
            continue;
        if (fatal) {
            trace->verdict = arena_strdup(&trace->arena, fatal);
            trace->signal = SIGABRT;
        }
        if (fatal || strstr(text, "  @ ") || strstr(text, ")[0x")) /* an earlier trace */
            break;
        /* Prefixes may differ in length, so cut one only between words. */
        bool cuts = body > text && *body && (body[-1] == ' ' || body[-1] == '"');
        if (distance++ < NEAR)
            read_near_line(trace, cuts && is_all_from_glibc(body) ? body : text);
    }
}
