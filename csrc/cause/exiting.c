#include "cause/exiting.h"

#include "dump/runtimes.h"

static const char *exit_function(const Frame *frame)
{
    const char *name = name_of_work(frame);
    if (!name || !strstr(name, "exit"))
        return NULL;
    if (in_word_list("exit __GI_exit", name))
        return "exit";
    return in_word_list("quick_exit __new_quick_exit __old_quick_exit", name) ? "quick_exit" : NULL;
}

static bool is_destructor(const char *name)
{
    return name && (strstr(name, "::~") || starts_with(name, "__tcf_") ||
                    starts_with(name, "__cxx_global_array_dtor"));
}

/* Without libc's file, a return from main reads `Pool::~Pool() < libc < _start`. In the main
 * thread, libc calls a destructor only to exit or to unload a library. Any other function may be a
 * constructor, which runs before main. */
static bool destroys_statics(const Dump *dump, const ThreadReport *thread)
{
    bool destroys = false;
    for (size_t i = 1; i < thread->frames.count; i++) {
        const Frame *frame = &thread->frames.items[i];
        const StackFrame *physical = &thread->stack->frames.items[frame->physical];
        const Module *module = dump_module_at(dump, frame->pc);
        if (is_loader(module) || in_word_list("dlclose __cxa_finalize pthread_exit", frame->within))
            destroys = false;
        else if (physical->is_missing && !frame->after_gap && is_c_library(module))
            destroys |= is_destructor(frame[-1].function);
        if (same_text(frame->within, "__libc_start_main"))
            return destroys;
    }
    return false;
}

static const char *exit_on_stack(const Dump *dump, const ThreadReport *thread)
{
    VEC_EACH (frame, &thread->frames) {
        const char *function = exit_function(frame);
        if (function)
            return function;
    }
    return thread->stack->crossings.count && destroys_statics(dump, thread) ? "exit" : NULL;
}

void find_exiting_thread(Analysis *analysis)
{
    Report *report = &analysis->report;
    for (size_t i = 1; i < report->threads.count && !report->crash.exiting.function; i++) {
        const ThreadReport *thread = &report->threads.items[i];
        const char *function = exit_on_stack(analysis->process.dump, thread);
        if (function)
            report->crash.exiting = (Exiting){thread->tid, function};
    }
}
