#include "cause/terminate.h"

#include "dump/runtimes.h"
#include "elf/plain_name.h"
#include "unwind/callees.h"

static bool has_frame(const Frames *frames, const char *functions)
{
    VEC_EACH (frame, frames) {
        AUTO_FREE Text name = {0};
        if (name_of_work(frame) && frame->role != ROLE_USER)
            plain_name(name_of_work(frame), &name);
        if (in_word_list(functions, name.bytes))
            return true;
    }
    return false;
}

bool frames_show_exception(const Frames *frames)
{
    return has_frame(frames, "__cxa_throw __cxxabiv1::__cxa_throw std::rethrow_exception "
                             "__gxx_personality_v0 __cxxabiv1::__gxx_personality_v0 "
                             "__cxa_call_terminate __clang_call_terminate");
}

static bool frames_show_rethrow(const Frames *frames)
{
    return has_frame(frames, "__cxa_rethrow __cxxabiv1::__cxa_rethrow");
}

typedef enum { UNCAUGHT, CAUGHT, CAUGHT_OR_NOT } Fate;

/* In a stripped program, __clang_call_terminate shows by its code: it only calls
 * __cxa_begin_catch and std::terminate. */
static Fate fate_by_code(Process *process, uint64_t return_address)
{
    enum { HELPER_SIZE_MAX = 48 };
    Range extent;
    if (!process_extent_at(process, return_address - 1, &extent))
        return CAUGHT_OR_NOT;
    if (extent.end - extent.start > HELPER_SIZE_MAX)
        return CAUGHT;
    for (uint64_t at = extent.start; at < return_address;) {
        Instruction next = instruction_at(process, at);
        if (next.transfer == CALLS && same_text(import_called(process, &next), "__cxa_begin_catch"))
            return UNCAUGHT;
        if (!next.length)
            break;
        at += next.length;
    }
    return CAUGHT_OR_NOT;
}

static Fate fate_by_caller(Process *process, const ThreadReport *thread, size_t caller)
{
    /* These catch an exception only because nothing else did. */
    static const char *const last_resorts[] = {"__cxa", "unhandled_exception",
                                               "execute_native_thread_routine", NULL};
    bool is_named = false;
    VEC_EACH (frame, &thread->frames) {
        if (frame->physical != caller || !frame->function)
            continue;
        is_named = true;
        if (contains_any(frame->function, last_resorts))
            return UNCAUGHT;
    }
    if (is_named || caller >= thread->stack->frames.count)
        return is_named ? CAUGHT : CAUGHT_OR_NOT;
    const StackFrame *frame = &thread->stack->frames.items[caller];
    if (is_cxx_library(dump_module_at(process->dump, frame->pc)))
        return UNCAUGHT;
    return frame->is_missing ? CAUGHT_OR_NOT : fate_by_code(process, frame->pc);
}

/* The runtime marks an exception as caught before it terminates for it, so its records look the
 * same as in a catch block. Only the caller of std::terminate tells the two apart. */
static Fate fate_of_exception(Process *process, const ThreadReport *thread)
{
    if (frames_show_exception(&thread->frames) || frames_show_rethrow(&thread->frames))
        return UNCAUGHT;
    const Frame *terminate = NULL, *missing = NULL;
    VEC_EACH (frame, &thread->frames) {
        const StackFrame *physical = &thread->stack->frames.items[frame->physical];
        if (same_text(name_of_work(frame), "std::terminate()"))
            terminate = frame;
        /* Of a run of missing frames, only the outermost has the name by which it was entered. */
        if (!(missing && missing->within) && physical->is_missing &&
            (frame->within || !is_c_library(dump_module_at(process->dump, physical->pc))))
            missing = frame;
    }
    if (terminate)
        return fate_by_caller(process, thread, terminate->physical + 1);
    if (!missing || process->dump->log)
        return UNCAUGHT;
    /* Of the runtime's own functions, only this one of libc++ terminates without throwing. */
    const char *entry = missing->within ?: "";
    if (ends_with(entry, "::thread::~thread()"))
        return CAUGHT;
    return starts_with(entry, "std::") || starts_with(entry, "__cxa") ||
                   starts_with(entry, "_Unwind") || starts_with(entry, "operator new")
               ? UNCAUGHT
               : CAUGHT_OR_NOT;
}

void blame_exception(Analysis *analysis, const char *exception)
{
    Fate fate = fate_of_exception(&analysis->process, crashed_thread(analysis));
    const char *lead = fate == CAUGHT
                           ? "std::terminate was called while a catch block was handling"
                           : "std::terminate was called, either within a catch block for this "
                             "exception or because nothing caught it:";
    analysis->cause.kind = fate == UNCAUGHT ? KIND_UNCAUGHT_EXCEPTION : KIND_ABORT;
    analysis->cause.message = fate == UNCAUGHT
                                  ? exception
                                  : arena_printf(&analysis->report.arena, "%s %s", lead, exception);
}

const char *describe_bare_terminate(const Frames *frames, bool surely_without)
{
    bool rethrows = frames_show_rethrow(frames);
    if (surely_without)
        return rethrows ? "`throw;` ran while no exception was being handled"
                        : "std::terminate was called without an exception, for example by the "
                          "destructor of a joinable std::thread or by a bare `throw;`";
    return rethrows
               ? "`throw;` had no exception to throw, or nothing caught it; the dump does not "
                 "tell which"
               : "std::terminate was called; the dump does not show whether an exception caused it";
}
