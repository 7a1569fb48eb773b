#include "report/logged_words.h"

#include <signal.h>

#include "cause/abort_message.h"
#include "cause/cause.h"
#include "cause/exception.h"
#include "cause/fatal_log.h"
#include "elf/demangle.h"

static const char *readable_name(Analysis *analysis, const char *name)
{
    AUTO_FREE Text text = {0};
    demangle(name, &text);
    return arena_strdup(&analysis->report.arena, text.bytes);
}

/* Several frames can have one address, so the search goes on from `*next`. */
static const LogFrame *next_at(const LogTrace *trace, uint64_t pc, size_t *next)
{
    for (size_t i = *next; i < trace->frames.count; i++) {
        const LogFrame *logged = &trace->frames.items[i];
        if (logged->address == pc && !logged->aside) {
            *next = i + 1;
            return logged;
        }
    }
    return NULL;
}

/* A sanitizer gives a file in place of the module. glibc's are relative, so such a frame is judged
 * by its name. */
static Role logged_role(Frame frame, const ModuleReport *module, const Noise *noise)
{
    const char *file = frame.file;
    Role role = role_of(&frame, module, noise);
    if (!file || *file == '/')
        return role;
    frame.file = NULL;
    return role_of(&frame, module, noise) == ROLE_MACHINERY ? ROLE_MACHINERY : role;
}

void add_logged_names(Analysis *analysis, const Noise *noise)
{
    const LogTrace *trace = analysis->process.dump->log;
    Frames *frames = &crashed_thread(analysis)->frames;
    size_t next = 0;
    VEC_EACH (frame, frames) {
        size_t from_start = 0;
        const LogFrame *logged = frame->function ? NULL : next_at(trace, frame->pc, &next) ?: next_at(trace, frame->pc, &from_start);
        if (!logged || !logged->name)
            continue;
        frame->function = readable_name(analysis, logged->name);
        frame->file = logged->file;
        frame->line = logged->line;
        frame->inlined = is_inlined(trace, logged);
        frame->role = frame->signal_frame
                          ? ROLE_MACHINERY
                          : logged_role(*frame, module_of(&analysis->report.modules, frame), noise);
    }
}

static const char *describe_thrown(Analysis *analysis, const LogTrace *trace)
{
    AUTO_FREE Text message = {0};
    if (trace->format == LOG_HANDLER)
        demangle_type(trace->exception, &message);
    else
        text_add(&message, trace->exception);
    if (trace->what && *trace->what && !same_text(trace->what, message.bytes))
        text_printf(&message, ": %s", trace->what);
    return arena_strdup(&analysis->report.arena, message.bytes);
}

static void amend_abort(Analysis *analysis, const LogTrace *trace)
{
    Cause *cause = &analysis->cause;
    const Frames *frames = &crashed_thread(analysis)->frames;
    bool terminated =
        trace->terminated || same_text(cause->message, describe_bare_terminate(frames, false));
    if (trace->verdict) {
        cause->kind = starts_with(trace->verdict, CHECK_FAILED) ? KIND_ASSERTION : KIND_ABORT;
        cause->message = trace->verdict;
    } else if (trace->abort_message) {
        Kind kind = kind_of_abort_message(trace->abort_message);
        if (kind != KIND_ABORT || cause->kind == KIND_UNCAUGHT_EXCEPTION)
            cause->kind = kind;
        cause->message = trace->abort_message;
    } else if (trace->exception && (terminated || cause->kind == KIND_UNCAUGHT_EXCEPTION)) {
        blame_exception(analysis, describe_thrown(analysis, trace));
    } else if (trace->terminated ||
               (terminated && trace->format == LOG_HANDLER && !trace->is_event)) {
        cause->kind = KIND_ABORT;
        cause->message = describe_bare_terminate(frames, true);
    }
}

static void warn_of_gaps(Analysis *analysis)
{
    const Dump *dump = analysis->process.dump;
    size_t unplaced = 0;
    VEC_EACH (frame, &crashed_thread(analysis)->frames)
        unplaced += !frame->function && !frame->module && dump_is_code(dump, frame->pc);
    if (unplaced)
        report_warn(&analysis->report,
                    "No file is known for %zu of the log's frames. Name the program and its "
                    "libraries with --exe.",
                    unplaced);
}

static void warn_of_other_crashes(Report *report, const Dump *dump)
{
    size_t before = report->warnings.count;
    /* Triage knows these warnings by their first words. */
    if (dump->log_has_gap)
        report_warn(report, "The log holds a part that is zeroed, cut off or UTF-16, and may hide "
                            "another crash. Copy it again, as UTF-8.");
    if (dump->unread_crashes)
        report_warn(
            report,
            "The log holds %zu crashes, but only %zu could be read: the rest have lost their "
            "frames, or are past the limit. Give the whole log, or split a long one.",
            dump->crashes.count + dump->unread_crashes, dump->crashes.count);
    if (dump->hides_crashes && dump->crashes.count > 1)
        report_warn(report,
                    "The log holds %zu crashes, and this is the first. See the others with --crash "
                    "N or --crash all, or group them with `gdbext triage`.",
                    dump->crashes.count);
    report->complete &= report->warnings.count == before;
}

/* For a fault that the program's own handler passed on, and so has no address. */
static bool ends_runaway_recursion(const Analysis *analysis)
{
    enum { TURNS_LEAST = 1000 };
    const Cause *cause = &analysis->cause;
    if (cause->signal.number != SIGSEGV || cause->signal.has_details || cause->kind == KIND_KILLED)
        return false;
    VEC_EACH (frame, &crashed_thread(analysis)->frames) {
        if (frame->repeat >= TURNS_LEAST)
            return true;
    }
    return false;
}

void amend_from_log(Analysis *analysis)
{
    const LogTrace *trace = analysis->process.dump->log;
    Cause *cause = &analysis->cause;
    bool knows_mappings = trace->access || cause->signal.address < DUMP_PAGE;
    if (trace->is_overflow || ends_runaway_recursion(analysis)) {
        cause->kind = KIND_STACK_OVERFLOW;
        cause->message = trace->is_overflow
                             ? NULL
                             : "the log has no address, so this goes by the depth of the "
                               "recursion; a bad access at that depth would look the same";
    } else if ((trace->signal == SIGABRT && cause->kind != KIND_KILLED) ||
               (cause->kind == KIND_ABORT || cause->kind == KIND_ASSERTION ||
                cause->kind == KIND_UNCAUGHT_EXCEPTION)) {
        amend_abort(analysis, trace);
    } else if (cause->has_address && !knows_mappings &&
               (trace->signal == SIGSEGV || trace->signal == SIGBUS) &&
               cause->kind != KIND_STACK_SMASHED && cause->kind != KIND_STACK_OVERFLOW) {
        cause->message = NULL;
    } else if (trace->format == LOG_GLOG && cause->kind == KIND_NULL_DEREFERENCE &&
               !cause->signal.address && analysis->process.dump->arch->canonical_bits) {
        cause->message =
            "address 0x0 is in the null page, or stands for one that the processor did not record";
    }
    warn_of_gaps(analysis);
    const Dump *dump = analysis->process.dump;
    analysis->report.log = (LogPlace){(Count)dump->crash_index + 1, (Count)dump->crashes.count};
    if (!dump->crash_index)
        warn_of_other_crashes(&analysis->report, dump);
}
