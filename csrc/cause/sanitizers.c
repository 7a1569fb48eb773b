#include "cause/sanitizers.h"

#include "cause/block_history.h"
#include "layout/sanitizer_report.h"
#include "log/runtime_words.h"
#include "unwind/instruction.h"

enum { STACK_SEARCHED = 16 << 10 };

static const char HEADING[] = "==ERROR: ";

/* The buffer has all that was printed since the last report. */
static const char *finding_in(Analysis *analysis, uint64_t buffer)
{
    Dump *dump = analysis->process.dump;
    AUTO_FREE char *text = allocated(calloc(SANITIZER_REPORT_MAX + 1, 1));
    if (!text)
        return NULL;
    dump_peek(dump, buffer, text, SANITIZER_REPORT_MAX);
    const char *last = NULL;
    for (const char *at = text; (at = strstr(at, HEADING));)
        last = at += strlen(HEADING);
    size_t length = last ? finding_length(last) : 0;
    if (!length || !memmem(last, length, "Sanitizer", strlen("Sanitizer")))
        return NULL;
    size_t history = sanitizer_history_end(last, strlen(last));
    if (history)
        read_block_history(analysis, last);
    read_log_add(dump->copied, buffer, (size_t)(last - text) + max_u64(length, history));
    return arena_strndup(&analysis->report.arena, last, length);
}

/* AddressSanitizer's own variable is overwritten by its last line, "ABORTING". But the function
 * that aborts holds a copy of the report, in pages of its own. */
static const char *buffered_finding(Analysis *analysis, uint64_t sp)
{
    Dump *dump = analysis->process.dump;
    const char *finding = NULL;
    for (uint64_t at = sp; !finding && at - sp < STACK_SEARCHED; at += dump->arch->word) {
        uint64_t buffer = dump_peek_word(dump, at);
        if (buffer % DUMP_PAGE == 0 && dump_is_writable(dump, buffer))
            finding = finding_in(analysis, buffer);
    }
    return finding;
}

/* `name` is what follows "__ubsan_handle_": "type_mismatch_v1_abort" is the check "type mismatch".
 */
static const char *undefined_behaviour(Analysis *analysis, const char *name)
{
    static const char *const suffixes[] = {"(", ".", "_abort", "_minimal", "_v1"};
    Arena *arena = &analysis->report.arena;
    size_t length = strlen(name);
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        const char *suffix = strstr(name, suffixes[i]);
        length = suffix ? min_u64(length, (size_t)(suffix - name)) : length;
    }
    char *check = arena_strndup(arena, name, length);
    for (char *at = check; at && (at = strchr(at, '_'));)
        *at = ' ';
    analysis->report.crash.check = check;
    return arena_printf(arena, "UndefinedBehaviorSanitizer: %s", check ?: "");
}

const char *trapping_check(Analysis *analysis)
{
    /* In the order of clang's SanitizerHandler, which has only grown at its end since clang 12
     * began to number its traps. */
    static const char *const checks[] = {"add_overflow",
                                         "builtin_unreachable",
                                         "cfi_check_fail",
                                         "divrem_overflow",
                                         "dynamic_type_cache_miss",
                                         "float_cast_overflow",
                                         "function_type_mismatch",
                                         "implicit_conversion",
                                         "invalid_builtin",
                                         "invalid_objc_cast",
                                         "load_invalid_value",
                                         "missing_return",
                                         "mul_overflow",
                                         "negate_overflow",
                                         "nullability_arg",
                                         "nullability_return",
                                         "nonnull_arg",
                                         "nonnull_return",
                                         "out_of_bounds",
                                         "pointer_overflow",
                                         "shift_out_of_bounds",
                                         "sub_overflow",
                                         "type_mismatch",
                                         "alignment_assumption",
                                         "vla_bound_not_positive"};
    const Arch *arch = analysis->process.dump->arch;
    uint8_t bytes[INSTRUCTION_WINDOW];
    Reader code = code_window(&analysis->process, analysis->cause.registers->pc, bytes);
    /* On x86, SIGTRAP leaves the pc at the next instruction, which has not run. */
    bool has_run = analysis->cause.signal.number == SIGILL || !arch->breakpoint.size;
    size_t number =
        has_run && arch->failed_check ? (size_t)arch->failed_check(arch, code) : SIZE_MAX;
    return number < COUNT_OF(checks) ? undefined_behaviour(analysis, checks[number]) : NULL;
}

/* The other sanitizers keep no text, and a small dump lacks it. */
static const char *finding_by_name(Analysis *analysis, const char *function)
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
        return undefined_behaviour(analysis, handler + strlen("__ubsan_handle_"));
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

/* Linked statically, handleTypeMismatchImpl and its kin look like the program's own functions. */
static bool is_ubsan_helper(const Frames *frames, const Frame *frame)
{
    return frame > frames->items && starts_with(frame->function ?: "", "handle") &&
           starts_with(frame[-1].function ?: "", "__ubsan::ScopedReport::");
}

const char *sanitizer_finding(Analysis *analysis)
{
    const ThreadReport *thread = crashed_thread(analysis);
    uint64_t sp = 0;
    const char *by_name = NULL;
    VEC_EACH (frame, &thread->frames) {
        if ((frame->role == ROLE_USER || frame->role == ROLE_SHARED) &&
            !is_ubsan_helper(&thread->frames, frame))
            break;
        if (!sp && may_have_buffer(frame, &analysis->report.modules))
            sp = thread->stack->frames.items[frame->physical].sp;
        by_name = by_name ?: finding_by_name(analysis, name_of_work(frame) ?: "");
    }
    return (sp ? buffered_finding(analysis, sp) : NULL) ?: by_name;
}
