#include "cause/sanitizers.h"

#include "log/runtime_words.h"

enum { BUFFER_SIZE = 64 << 10, STACK_SEARCHED = 16 << 10 };

static const char HEADING[] = "==ERROR: ";

/* The buffer has all that was printed since the last report. */
static const char *finding_in(Dump *dump, uint64_t buffer, Arena *arena)
{
    AUTO_FREE char *text = allocated(calloc(BUFFER_SIZE + 1, 1));
    if (!text)
        return NULL;
    dump_peek(dump, buffer, text, BUFFER_SIZE);
    const char *last = NULL;
    for (const char *at = text; (at = strstr(at, HEADING));)
        last = at += strlen(HEADING);
    size_t length = last ? finding_length(last) : 0;
    if (!length || !memmem(last, length, "Sanitizer", strlen("Sanitizer")))
        return NULL;
    read_log_add(dump->copied, buffer, (size_t)(last - text) + length);
    return arena_strndup(arena, last, length);
}

/* AddressSanitizer's own variable is overwritten by its last line, "ABORTING". But the function
 * that aborts holds a copy of the report, in pages of its own. */
static const char *buffered_finding(Dump *dump, uint64_t sp, Arena *arena)
{
    const char *finding = NULL;
    for (uint64_t at = sp; !finding && at - sp < STACK_SEARCHED; at += dump->arch->word) {
        uint64_t buffer = dump_peek_word(dump, at);
        const Segment *segment = buffer % DUMP_PAGE ? NULL : dump_segment_at(dump, buffer);
        if (segment && (segment->flags & PF_W))
            finding = finding_in(dump, buffer, arena);
    }
    return finding;
}

/* __ubsan_handle_add_overflow_abort is the check "add overflow". */
static const char *undefined_behaviour(const char *check, Arena *arena)
{
    size_t length = (size_t)((strstr(check, "_abort") ?: strchrnul(check, '(')) - check);
    if (length > 3 && starts_with(check + length - 3, "_v1"))
        length -= 3;
    char *message = arena_printf(arena, "UndefinedBehaviorSanitizer: %.*s", (int)length, check);
    for (char *at = message; at && (at = strchr(at, '_'));)
        *at = ' ';
    return message;
}

/* The other sanitizers keep no text, and a small dump lacks it. */
static const char *finding_by_name(const char *function, Arena *arena)
{
    static const struct {
        const char *function, *finding;
    } reporters[] = {
        {"__asan_report_load", "AddressSanitizer: an invalid read"},
        {"__asan_report_store", "AddressSanitizer: an invalid write"},
        {"__asan::ReportDoubleFree", "AddressSanitizer: attempting double-free"},
        {"__msan_warning", "MemorySanitizer: use-of-uninitialized-value"},
        {"__tsan::ReportRace", "ThreadSanitizer: data race"},
        {"__tsan::ReportDeadlock", "ThreadSanitizer: lock-order-inversion"},
        {"__lsan::HandleLeaks", "LeakSanitizer: detected memory leaks"},
    };
    const char *handler = strstr(function, "__ubsan_handle_");
    if (handler)
        return undefined_behaviour(handler + strlen("__ubsan_handle_"), arena);
    for (size_t i = 0; i < COUNT_OF(reporters); i++) {
        if (strstr(function, reporters[i].function))
            return reporters[i].finding;
    }
    return NULL;
}

static bool may_have_buffer(const Frame *frame, const ModuleReports *modules)
{
    const char *module = module_of(modules, frame)->name ?: "", *function = frame->function ?: "";
    return starts_with(module, "libasan.") || starts_with(module, "libclang_rt.asan") ||
           starts_with(function, "__asan");
}

const char *sanitizer_finding(Analysis *analysis)
{
    Process *process = &analysis->process;
    const ThreadReport *thread = crashed_thread(analysis);
    Arena *arena = &analysis->report.arena;
    uint64_t sp = 0;
    const char *by_name = NULL;
    VEC_EACH (frame, &thread->frames) {
        if (frame->role == ROLE_USER || frame->role == ROLE_SHARED)
            break;
        if (!sp && may_have_buffer(frame, &analysis->report.modules))
            sp = thread->stack->frames.items[frame->physical].sp;
        by_name = by_name ?: finding_by_name(frame->function ?: "", arena);
    }
    return (sp ? buffered_finding(process->dump, sp, arena) : NULL) ?: by_name;
}
