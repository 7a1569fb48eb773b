#include "report/logged_words.h"

#include <signal.h>

#include "cause/abort_message.h"
#include "cause/cause.h"
#include "cause/fatal_log.h"
#include "cause/terminate.h"
#include "elf/demangle.h"
#include "fingerprint/roles.h"
#include "log/listed_frames.h"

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
    if (trace->is_panic || trace->is_deadlock) {
        cause->kind = trace->is_panic ? KIND_PANIC : KIND_DEADLOCK;
        cause->message = trace->verdict;
        analysis->report.crash.column = trace->column;
    } else if (trace->verdict) {
        analysis->report.crash.check = trace->check;
        bool is_assertion = starts_with(trace->verdict, CHECK_FAILED) || trace->list.is_assertion;
        cause->kind = is_assertion ? KIND_ASSERTION : KIND_ABORT;
        cause->message = trace->verdict;
    } else if (trace->abort_message) {
        Kind kind = starts_with(trace->abort_message, "Scudo ERROR: ")
                        ? KIND_HEAP_CORRUPTION
                        : kind_of_abort_message(trace->abort_message);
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
        unplaced += !frame->function && !frame->module && !frame->signal_frame &&
                    !is_invented(frame->pc) && dump_is_code(dump, frame->pc);
    if (unplaced)
        report_warn(&analysis->report,
                    "No file is known for %zu of the log's frames. Name the program and its "
                    "libraries with --exe.",
                    unplaced);
    if (lacks_interrupted_frame(dump->log))
        report_warn(&analysis->report,
                    "The log's stack was walked by frame pointers, and lacks the function that the "
                    "signal interrupted. The first frame is a caller of it; a core shows both.");
}

static void warn_of_assumptions(Analysis *analysis)
{
    const LogTrace *trace = analysis->process.dump->log;
    Report *report = &analysis->report;
    const LogThread *crashed = trace->threads.items;

    if (!trace->signal)
        report_warn(report,
                    "The log does not say why the process stopped, so it does not count as a "
                    "crash. If it was one, add the line that names the signal.");
    else if (trace->signal_is_assumed && !trace->is_panic && trace->format != LOG_GO)
        report_warn(report, "The log does not name the signal, so gdbext assumes %s.%s",
                    trace->signal == SIGABRT ? "an abort" : "a bad access",
                    trace->format == LOG_SYSTEMD ? " `coredumpctl info` has the signal." : "");
    else if (trace->signal == SIGABRT && analysis->cause.signal.number == SIGSEGV)
        report_warn(report, "The log does not say which signal the program's handler got before it "
                            "aborted, so gdbext assumes a bad access.");
    if (trace->may_have_survived)
        report_warn(report, "The log does not say whether the process went on after this finding. "
                            "It counts as a crash because nothing follows it.");
    if (has_only_place(trace) && (trace->is_panic || trace->format == LOG_SANITIZER))
        report_warn(report, "The log has no stack. Run the program with %s.",
                    trace->is_panic ? "RUST_BACKTRACE=1" : "UBSAN_OPTIONS=print_stacktrace=1");
    if (trace->format == LOG_PYTHON && crashed->frames.start == crashed->frames.end)
        report_warn(report,
                    "The log has no native frames, and no classes in its Python names, so a "
                    "core of this crash may have another id.");
    VEC_EACH (frame, &trace->frames) {
        const Module *module =
            frame->library && frame->base == FROM_NOWHERE && !frame->name && !frame->aside
                ? dump_module_at(analysis->process.dump, frame->address)
                : NULL;
        if (module && !is_system_module(module) &&
            !process_binary(&analysis->process, module)->code) {
            report_warn(report,
                        "The log does not say where %s was loaded, so its offsets count from "
                        "the page of its lowest frame. Name that file with --exe.",
                        module->name);
            break;
        }
    }
}

static void warn_of_other_crashes(Report *report, const Dump *dump)
{
    size_t before = report->warnings.count;
    /* Triage knows these warnings by their first words. */
    if (dump->log_has_gap)
        report_warn(report, "The log holds a part that is zeroed, cut off or UTF-16, and may hide "
                            "another crash. Copy it again, as UTF-8.");
    if (dump->unread_crashes)
        report_warn(report,
                    "The log holds %zu crashes, but only %zu could be read: the rest have lost "
                    "their frames, or are past the limit. Pass the whole log, or split a long one.",
                    dump->crashes.count + dump->unread_crashes, dump->crashes.count);
    if (dump->hides_crashes && dump->crashes.count > 1)
        report_warn(report,
                    "The log holds %zu crashes, and this is the first. See the others with --crash "
                    "N or --crash all, or group them with `gdbext triage`.",
                    dump->crashes.count);
    report->complete &= report->warnings.count == before;
}

/* systemd lists only 64 frames of a thread, and people ask gdb for a few dozen. In `parse > list >
 * value > list > value > ...`, the recursion that runs on to the cut is taken to be endless. */
static bool is_cut_in_recursion(const ThreadReport *thread)
{
    enum { FRAMES_LEAST = 40, TURNS_LEAST = 8 };
    const Frame *last = VEC_LAST(&thread->frames);
    size_t count = 0, turns = 0, before = 0;
    VEC_EACH (frame, &thread->frames) {
        bool is_same = frame->pc == last->pc || same_text(frame->function, last->function);
        count += frame->repeat;
        turns += is_same ? frame->repeat : 0;
        before += turns ? 0 : frame->repeat;
    }
    return thread->stack->stop != STOP_OUTERMOST && count >= FRAMES_LEAST && turns >= TURNS_LEAST &&
           before < count / 2;
}

/* For a fault of which the log has no address, or no stack pointer to compare it with. */
static bool ends_runaway_recursion(const Analysis *analysis)
{
    enum { TURNS_LEAST = 1000 };
    const Cause *cause = &analysis->cause;
    const ThreadReport *crashed = crashed_thread(analysis);
    bool is_whole_report = analysis->process.dump->log->has_innermost_frames;
    if (cause->signal.number != SIGSEGV || cause->kind == KIND_KILLED ||
        (cause->signal.has_details && (!is_whole_report || cause->kind != KIND_BAD_ACCESS)))
        return false;
    VEC_EACH (frame, &crashed->frames) {
        if (frame->repeat >= TURNS_LEAST)
            return true;
    }
    return is_whole_report && crashed->frames.count && is_cut_in_recursion(crashed);
}

void amend_from_log(Analysis *analysis)
{
    const LogTrace *trace = analysis->process.dump->log;
    Cause *cause = &analysis->cause;
    bool knows_mappings = trace->access || cause->signal.address < DUMP_PAGE;
    if (trace->is_overflow || ends_runaway_recursion(analysis)) {
        cause->kind = KIND_STACK_OVERFLOW;
        cause->message = trace->is_overflow
                             ? trace->verdict
                             : "the log has no address, so this is inferred from the depth of the "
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
            "address 0x0 is in the null page, or the processor did not record the real address";
    }
    warn_of_gaps(analysis);
    warn_of_assumptions(analysis);
    const Dump *dump = analysis->process.dump;
    analysis->report.log = (LogPlace){(Count)dump->crash_index + 1, (Count)dump->crashes.count};
    if (!dump->crash_index)
        warn_of_other_crashes(&analysis->report, dump);
}
