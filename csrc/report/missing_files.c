#include "report/missing_files.h"

#include <signal.h>

#include "cause/exception.h"
#include "dump/runtimes.h"

typedef struct {
    const char *what; /* is in doubt; NULL if nothing is */
    const Module *module;
} Doubt;

static const Module *module_at_frame(const Analysis *analysis, const StackFrame *frame)
{
    return dump_module_at(analysis->process.dump, frame_address(frame));
}

static const Module *missing_cxx_library(const Analysis *analysis)
{
    VEC_EACH (module, &analysis->process.dump->modules) {
        if (is_cxx_library(module) && strstr(module->name, "++") &&
            !process_binary(&analysis->process, module)->code)
            return module;
    }
    return NULL;
}

static Doubt doubt_about_cause(const Analysis *analysis)
{
    const Cause *cause = &analysis->cause;
    const ThreadReport *crashed = crashed_thread(analysis);
    if (cause->kind == KIND_UNCAUGHT_EXCEPTION &&
        (!cause->message || starts_with(cause->message, UNKNOWN_EXCEPTION))) {
        const Module *module = missing_cxx_library(analysis);
        return (Doubt){module ? "the type of the exception" : NULL, module};
    }
    const StackFrame *faulted = &crashed->stack->frames.items[cause->frame];
    if (cause->kind == KIND_BAD_ACCESS && !cause->has_address && faulted->is_missing)
        return (Doubt){"which access failed", module_at_frame(analysis, faulted)};
    /* Without the heap, the abort message has to be read from the code of the runtime's calls. */
    bool lacks_words = analysis->process.dump->lacks_heap && cause->signal.number == SIGABRT;
    if (cause->message || (cause->kind != KIND_ABORT && !lacks_words))
        return (Doubt){0};
    Doubt doubt = {0};
    VEC_EACH (frame, &crashed->frames) {
        const StackFrame *physical = &crashed->stack->frames.items[frame->physical];
        if (frame->role == ROLE_HANDLER)
            continue;
        if (in_word_list("abort raise kill pthread_kill", name_of_work(frame)) &&
            physical->is_missing)
            return (Doubt){0};
        if (physical->is_missing)
            doubt = (Doubt){"why it aborted", module_at_frame(analysis, physical)};
        else if (frame->role != ROLE_MACHINERY)
            break;
    }
    return doubt;
}

static Doubt doubt_about_frames(const Analysis *analysis, const ThreadReport *thread)
{
    bool decides = true; /* the fingerprint, as all frames do up to the first of the user's own */
    VEC_EACH (frame, &thread->frames) {
        const StackFrame *physical = &thread->stack->frames.items[frame->physical];
        if (physical->is_unsure && frame->physical)
            return (Doubt){"which of the program's calls are on the stack",
                           module_at_frame(analysis, physical - 1)};
        /* That is the same for the user's own libraries, but they have a warning of their own. */
        if (decides && physical->is_missing && frame->role == ROLE_SHARED)
            return (Doubt){"the frames that the bug's id is made of",
                           module_at_frame(analysis, physical)};
        decides &= frame->role != ROLE_USER;
    }
    return (Doubt){0};
}

void judge_missing_files(Analysis *analysis)
{
    if (analysis->process.dump->lacks_stacks)
        return;
    Doubt doubt = doubt_about_cause(analysis);
    if (!doubt.what)
        doubt = doubt_about_frames(analysis, crashed_thread(analysis));
    VEC_EACH (index, &analysis->deciding) {
        if (!doubt.what && *index)
            doubt = doubt_about_frames(analysis, &analysis->report.threads.items[*index]);
    }
    /* An overwritten library has a warning of its own, and publishing it would not help. */
    if (!doubt.what || !doubt.module || doubt.module->is_overwritten)
        return;
    analysis->report.complete = false;
    report_warn(&analysis->report,
                "Without %s, the dump does not tell %s. Publish the crashed machine's %s with "
                "`gdbext symbols publish`, or name that machine's root with --sysroot.",
                doubt.module->name, doubt.what, doubt.module->path ?: doubt.module->name);
}
