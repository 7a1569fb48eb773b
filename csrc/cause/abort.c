#include "cause/abort.h"

#include <signal.h>

#include "cause/abort_message.h"
#include "cause/call_arguments.h"
#include "cause/exception.h"
#include "cause/fatal_log.h"
#include "cause/panic.h"
#include "cause/sanitizers.h"
#include "cause/sender.h"
#include "cause/terminate.h"
#include "dump/runtimes.h"
#include "elf/plain_name.h"

enum { ABORT_FRAMES_MAX = 512 };

static const char SENDING_FUNCTIONS[] = "abort raise gsignal kill __kill";

/* If the program called abort directly, any message of glibc's is left from an earlier failure that
 * it survived. */
static bool called_abort_itself(const Frames *frames)
{
    const Frame *outermost = NULL;
    VEC_EACH (frame, frames) {
        if (frame->role == ROLE_HANDLER)
            continue;
        if (frame->role != ROLE_MACHINERY || (outermost && frame->module != outermost->module))
            return outermost && in_word_list(SENDING_FUNCTIONS, name_of_work(outermost));
        outermost = frame;
    }
    return false;
}

/* Test frameworks longjmp out of a failed assert, and its message stays. Ignore it if the abort
 * came from another function, such as free. */
static bool is_from_survived_assert(const Frames *frames, const char *message)
{
    VEC_EACH (frame, frames) {
        if (frame->role == ROLE_HANDLER)
            continue;
        if (frame->role != ROLE_MACHINERY)
            break;
        if (frame->within)
            return !strstr(frame->within, "assert") &&
                   kind_of_abort_message(message) == KIND_ASSERTION &&
                   !strstr(message, "Fatal glibc error");
    }
    return false;
}

/* For a call into missing code: whether all that it can do is throw or terminate. */
static bool is_throwing(const char *within)
{
    return within &&
           (starts_with(within, "std::__throw_") || starts_with(within, "__cxa_throw") ||
            starts_with(within, "std::rethrow_exception") ||
            in_word_list("std::terminate() __cxa_rethrow __cxa_call_terminate _Unwind_Resume "
                         "__cxa_bad_cast __cxa_bad_typeid __cxa_call_unexpected",
                         within));
}

/* Any function of a missing library may have thrown, as std::string::substr does. Then the C++
 * library lies between that call and abort, and has caught the exception to print it. */
static bool has_terminated_unseen(Analysis *analysis)
{
    const ThreadReport *crashed = crashed_thread(analysis);
    Dump *dump = analysis->process.dump;
    const StackFrame *frame = &crashed->stack->frames.items[analysis->cause.frame];
    const StackFrame *last = VEC_LAST(&crashed->stack->frames);
    while (frame < last && !frame->is_missing && is_c_library(dump_module_at(dump, frame->pc)))
        frame++;
    if (!frame->is_missing || in_word_list(SENDING_FUNCTIONS, frame->within))
        return false;
    bool passes_cxx_library = is_cxx_library(dump_module_at(dump, frame->pc));
    for (uint64_t at = frame->sp; !passes_cxx_library && at - frame->sp < ABORT_FRAMES_MAX;
         at += dump->arch->word) {
        uint64_t address = dump_peek_code_pointer(dump, at);
        passes_cxx_library =
            is_cxx_library(dump_module_at(dump, address)) && dump_is_code(dump, address);
    }
    bool searched_all;
    return passes_cxx_library &&
           describe_exception(&analysis->process, crashed, &analysis->report.arena, &searched_all);
}

/* The innermost frame that gives a reason decides. std::terminate is the exception: in
 * `__cxa_pure_virtual > std::terminate > abort`, the outer frame is the reason. */
static Kind kind_by_frames(const Frames *frames)
{
    static const struct {
        const char *functions;
        Kind kind;
    } reasons[] = {
        {"__assert_fail __assert_fail_base __assert_perror_fail std::__glibcxx_assert_fail "
         "std::__replacement_assert",
         KIND_ASSERTION},
        {"__stack_chk_fail __stack_chk_fail_local", KIND_STACK_SMASHED},
        {"malloc_printerr __malloc_assert", KIND_HEAP_CORRUPTION},
        {"__cxa_pure_virtual __cxa_deleted_virtual __cxxabiv1::__cxa_pure_virtual",
         KIND_PURE_VIRTUAL_CALL},
        {"rust_panic __rustc::rust_panic rust_begin_unwind __rustc::rust_begin_unwind "
         "core::panicking::panic_fmt "
         "std::panicking::rust_panic_with_hook std::panicking::panic_with_hook "
         "std::panicking::begin_panic runtime.fatalpanic",
         KIND_PANIC},
    };
    Kind kind = KIND_ABORT;
    VEC_EACH (frame, frames) {
        if (frame->role == ROLE_HANDLER || !name_of_work(frame))
            continue;
        AUTO_FREE Text name = {0};
        plain_name(name_of_work(frame), &name);
        /* Look past the program's frames too: they may be its terminate handler. */
        if (is_throwing(frame->within) ||
            in_word_list("std::terminate __cxa_call_terminate __clang_call_terminate __cxa_throw "
                         "__cxa_rethrow __gxx_personality_v0 "
                         "__gnu_cxx::__verbose_terminate_handler",
                         name.bytes))
            kind = KIND_UNCAUGHT_EXCEPTION;
        for (size_t i = 0; i < COUNT_OF(reasons); i++) {
            if (in_word_list(reasons[i].functions, name.bytes))
                return reasons[i].kind;
        }
        if (kind != KIND_ABORT && frame->role != ROLE_MACHINERY)
            break;
    }
    return kind;
}

/* Keeps a terminate handler or a panic hook out of the fingerprint: it is the same for every
 * bug. */
static void mark_last_resort(Frames *frames, Kind kind)
{
    VEC_EACH (runtime, frames) {
        const char *name = runtime->function;
        bool may_terminate =
            kind == KIND_UNCAUGHT_EXCEPTION && !name && is_throwing(runtime->within);
        if (!may_terminate && !in_word_list("std::terminate() __gxx_personality_v0", name) &&
            !same_text(name, "__cxxabiv1::__terminate(void (*)())") &&
            !(name && ends_with(name, "panic_with_hook")))
            continue;
        for (Frame *frame = frames->items; frame < runtime; frame++) {
            if (frame->role != ROLE_MACHINERY)
                frame->role = ROLE_HANDLER;
        }
        return;
    }
}

static void explain_terminate(Analysis *analysis)
{
    Cause *cause = &analysis->cause;
    const ThreadReport *crashed = crashed_thread(analysis);
    bool searched_all;
    cause->message =
        describe_exception(&analysis->process, crashed, &analysis->report.arena, &searched_all);
    if (cause->message)
        blame_exception(analysis, cause->message);
    else if (analysis->process.dump->lacks_heap)
        cause->message =
            thrown_type_from_calls(&analysis->process, crashed, &analysis->report.arena);
    if (!cause->message && !frames_show_exception(&crashed->frames)) {
        cause->kind = KIND_ABORT;
        cause->message = describe_bare_terminate(&crashed->frames, searched_all);
    }
}

/* The libraries that leave no message with glibc. */
static void explain_other_abort(Analysis *analysis)
{
    Cause *cause = &analysis->cause;
    Process *process = &analysis->process;
    const ThreadReport *crashed = crashed_thread(analysis);
    if ((cause->message = library_assertion_from_calls(analysis))) {
        cause->kind = KIND_ASSERTION;
    } else if (cause->kind == KIND_ABORT) {
        cause->message = sanitizer_finding(analysis)
                             ?: fatal_log_message(process, crashed, &analysis->report.arena);
        if (cause->message && starts_with(cause->message, CHECK_FAILED))
            cause->kind = KIND_ASSERTION;
    }
}

void explain_abort(Analysis *analysis)
{
    Cause *cause = &analysis->cause;
    ThreadReport *crashed = crashed_thread(analysis);
    /* Where the processor does not trap, libgcc's division raises the signal. */
    if (cause->signal.number == SIGFPE &&
        is_within(&crashed->frames, cause->frame, "__aeabi_idiv0 __aeabi_ldiv0")) {
        cause->kind = KIND_DIVISION_BY_ZERO;
        cause->message = "integer division by zero";
        return;
    }
    if (cause->signal.number != SIGABRT) {
        cause->kind = cause->signal.number == SIGTRAP ? KIND_TRAP : KIND_KILLED;
        cause->message = "raised by the process itself";
        return;
    }
    const Module *libc = find_glibc(analysis->process.dump);
    cause->kind = kind_by_frames(&crashed->frames);
    if (cause->kind == KIND_ABORT && has_terminated_unseen(analysis))
        cause->kind = KIND_UNCAUGHT_EXCEPTION;
    cause->message =
        libc && !called_abort_itself(&crashed->frames) ? abort_message(analysis, libc) : NULL;
    if (cause->message && is_from_survived_assert(&crashed->frames, cause->message))
        cause->message = NULL;
    mark_last_resort(&crashed->frames, cause->kind);
    if (!cause->message && analysis->process.dump->lacks_heap)
        cause->message = message_from_calls(analysis);
    if (cause->message) {
        Kind by_message = kind_of_abort_message(cause->message);
        if (by_message != KIND_ABORT || cause->kind == KIND_UNCAUGHT_EXCEPTION)
            cause->kind = by_message;
    } else if (cause->kind == KIND_ABORT || cause->kind == KIND_ASSERTION) {
        explain_other_abort(analysis);
    } else if (cause->kind == KIND_PANIC) {
        cause->message = panic_message(&analysis->process, crashed, &analysis->report.arena);
        analysis->report.crash.column = panic_column(&analysis->process, crashed);
    } else if (cause->kind == KIND_PURE_VIRTUAL_CALL) {
        cause->message = "pure virtual method called; the object may be under construction, being "
                         "destroyed, or already destroyed";
    } else if (cause->kind == KIND_UNCAUGHT_EXCEPTION) {
        explain_terminate(analysis);
    }
}
