#include "cause/cause.h"

#include <signal.h>
#include <stdio.h>

#include "cause/abort.h"
#include "cause/exiting.h"
#include "cause/fault.h"
#include "cause/seccomp.h"
#include "cause/sender.h"
#include "dump/runtimes.h"
#include "unwind/instruction.h"
#include "unwind/stopped.h"

enum { DEADLOCK_SHOWN = 16 };

const char *signal_name(int number, char buffer[16])
{
    static const char *const names[] = {
        "HUP",  "INT",  "QUIT", "ILL",    "TRAP",   "ABRT",  "BUS",  "FPE",  "KILL", "USR1", "SEGV",
        "USR2", "PIPE", "ALRM", "TERM",   "STKFLT", "CHLD",  "CONT", "STOP", "TSTP", "TTIN", "TTOU",
        "URG",  "XCPU", "XFSZ", "VTALRM", "PROF",   "WINCH", "IO",   "PWR",  "SYS"};
    if (number >= 1 && (size_t)number <= COUNT_OF(names))
        snprintf(buffer, 16, "SIG%s", names[number - 1]);
    else
        snprintf(buffer, 16, "SIG%d", number);
    return buffer;
}

bool is_snapshot(Process *process)
{
    const Dump *dump = process->dump;
    int number = dump->signal.number;
    if (!number || number == SIGSTOP || !dump->by_debugger)
        return !number || number == SIGSTOP;
    if (number != SIGTRAP)
        return number == SIGINT || number == SIGTSTP;
    /* A breakpoint of the debugger's is not in the program's code. */
    uint64_t pc = dump->threads.items[0].registers.pc;
    bool programs_own = !dump->arch->breakpoint.size
                            ? instruction_at(process, pc).transfer == TRAPS
                            : dump->signal.code == SI_KERNEL && breakpoint_before(process, pc);
    return !programs_own && !(dump->signal.has_details && dump->signal.code <= 0 &&
                              dump->signal.sender == dump->pid);
}

static Raising judge_cause_raising(Analysis *analysis)
{
    const Cause *cause = &analysis->cause;
    return judge_raising(analysis, cause->frame, cause->registers, cause->signal.number);
}

static bool comes_from_within(Analysis *analysis)
{
    const Signal *signal = &analysis->cause.signal;
    if (!signal->has_details)
        return judge_cause_raising(analysis) == RAISES;
    /* A log may lack both pids, as Go's does. `raise` and `abort` would have another code. */
    int pid = analysis->process.dump->pid;
    return is_sent_by_process(signal) && signal->sender == pid && (pid || signal->code != SI_USER);
}

/* The fatal signal that an interruption stands for; its number is 0 if it was none. */
static Signal fatal_signal_of(Analysis *analysis, const Interruption *interruption, size_t frame)
{
    int last = analysis->cause.signal.number;
    Signal given = interruption->signal, fault = interruption->last_fault;
    if (given.number)
        return is_fault_signal(given.number) || given.number == SIGABRT || given.number == last ||
                       analysis->handler_aborts
                   ? given
                   : (Signal){0};
    const Frames *frames = &crashed_thread(analysis)->frames;
    if (judge_raising(analysis, frame, &interruption->registers, last) == RAISES) {
        unsigned third = analysis->process.dump->arch->syscall.arguments[2]; /* tgkill's signal */
        bool aborts =
            is_within(frames, frame, "abort") || interruption->registers.value[third] == SIGABRT;
        return last == SIGABRT && aborts ? (Signal){SIGABRT} : (Signal){0};
    }
    if (!fault.has_details)
        return fault;
    /* SIGSEGV and SIGBUS both come from a page fault, so take the number from the signal that was
     * raised again. */
    if (is_fault_signal(last) && (!fault.number || (fault.number == SIGSEGV && last == SIGBUS)))
        fault.number = last;
    /* That state may be left from a fault that the program survived. */
    bool fits = (fault.number == last || last == SIGABRT) &&
                could_have_faulted(&analysis->process, &interruption->registers, &fault);
    return fits ? fault : (Signal){0};
}

/* Without SA_SIGINFO nothing records the signal that a handler got. If it calls raise(SIGTERM),
 * assume that it got SIGTERM. A call of abort or a trap is a failure of its own. */
static Signal signal_passed_on(const Analysis *analysis, const Interruption *interruption)
{
    int last = analysis->cause.signal.number;
    const Frames *frames = &crashed_thread(analysis)->frames;
    size_t raiser = analysis->cause.frame;
    bool only_raises = is_within(frames, raiser, "raise gsignal kill __kill") &&
                       !is_within(frames, raiser, "abort");
    if (interruption->signal.number || (last == SIGABRT && !only_raises) || last == SIGTRAP)
        return (Signal){0};
    return (Signal){last, .has_details = true, .code = SI_USER, .sender = SENDER_UNKNOWN};
}

/* HotSpot follows each register as a pointer for its hs_err file, and expects to fault at that.
 * `frame` is the one that an earlier signal came in, so it is two after the handler's. */
static bool is_jvms_error_report(const Analysis *analysis, size_t frame)
{
    const StackFrame *frames = crashed_thread(analysis)->stack->frames.items;
    const Module *handler =
        frame >= 2 ? dump_module_at(analysis->process.dump, frames[frame - 2].pc) : NULL;
    return handler && is_jvm_module(handler->name) &&
           is_fault_signal(analysis->cause.signal.number);
}

/* A crash handler ends by raising a signal, which is then all that the kernel records. */
static void find_first_signal(Analysis *analysis)
{
    ThreadReport *crashed = crashed_thread(analysis);
    const Stack *stack = crashed->stack;
    Cause *cause = &analysis->cause;
    size_t frame = 0;
    VEC_EACH (interruption, &stack->interruptions) {
        while (frame < stack->frames.count && !stack->frames.items[frame++].is_trampoline) {
        }
        if (frame == stack->frames.count ||
            !(comes_from_within(analysis) || is_jvms_error_report(analysis, frame)))
            break;
        Signal first = fatal_signal_of(analysis, interruption, frame);
        if (!first.number)
            first = signal_passed_on(analysis, interruption);
        if (!first.number)
            break;
        *cause = (Cause){first, .frame = frame, .registers = &interruption->registers};
    }
    VEC_EACH (handler, &crashed->frames) {
        if (handler->physical < cause->frame)
            handler->role = ROLE_HANDLER;
    }
}

/* The name of a stream's lock is libc's own, such as _IO_stdfile_1_lock. */
static const char *lock_in_words(const Wait *wait)
{
    if (wait->kind == WAIT_STREAM)
        return "a stream lock";
    return wait->name                        ? wait->name
           : wait->kind == WAIT_GIL          ? "the GIL"
           : wait->kind == WAIT_RWLOCK       ? "an rwlock"
           : wait->kind == WAIT_PYTHON_RLOCK ? "an RLock"
                                             : "a mutex";
}

static void append_wait(Text *message, const ThreadReport *thread)
{
    const Wait *wait = &thread->waits_for;
    text_printf(message, "%d waits for ", thread->tid);
    if (wait->kind == WAIT_JOIN)
        text_printf(message, "%d to end", wait->owner);
    else if (wait->owner == thread->tid)
        text_printf(message, "%s, which it holds itself", lock_in_words(wait));
    else
        text_printf(message, "%s, which %d holds", lock_in_words(wait), wait->owner);
}

static void explain_deadlock(Analysis *analysis)
{
    AUTO_FREE Text message = {0};
    size_t count = analysis->deadlock.count;
    for (size_t i = 0; i < count && i < DEADLOCK_SHOWN; i++) {
        text_add(&message, i ? "; " : "thread ");
        append_wait(&message, &analysis->report.threads.items[analysis->deadlock.items[i]]);
    }
    if (count > DEADLOCK_SHOWN)
        text_printf(&message, "; and %zu more", count - DEADLOCK_SHOWN);
    analysis->cause.kind = KIND_DEADLOCK;
    analysis->cause.message = arena_strdup(&analysis->report.arena, message.bytes);
}

static bool is_from_processor(Analysis *analysis)
{
    Cause *cause = &analysis->cause;
    const LogTrace *log = analysis->process.dump->log;
    if (!is_fault_signal(cause->signal.number))
        return false;
    if (!cause->signal.has_details)
        return could_have_faulted(&analysis->process, cause->registers, &cause->signal);
    /* glog prints an address for every signal, even if a sender's pid lies in its place. */
    if (log && log->format == LOG_GLOG && cause->signal.code > 0 &&
        in_system_call(&analysis->process, cause->registers)) {
        cause->signal = (Signal){cause->signal.number};
        return false;
    }
    return cause->signal.code > 0;
}

static void explain_signal(Analysis *analysis)
{
    Cause *cause = &analysis->cause;
    bool from_within = comes_from_within(analysis);
    Raising raising = from_within ? judge_cause_raising(analysis) : DOES_NOT_RAISE;
    /* A signal is blocked in its own handler. Raised there, as glog does, it arrives once the
     * handler has returned: at the faulting instruction, with no trace of the raising. */
    Signal fault = {cause->signal.number};
    if (from_within && raising != RAISES && is_fault_signal(fault.number) &&
        could_have_faulted(&analysis->process, cause->registers, &fault)) {
        cause->signal = fault;
        explain_fault(analysis);
    } else if (raising != DOES_NOT_RAISE) {
        explain_abort(analysis);
    } else if (is_from_processor(analysis)) {
        explain_fault(analysis);
    } else {
        explain_kill(analysis);
    }
}

void find_cause(Analysis *analysis)
{
    Cause *cause = &analysis->cause;
    *cause = (Cause){analysis->process.dump->signal,
                     .registers = &crashed_thread(analysis)->thread->registers};
    if (is_snapshot(&analysis->process)) {
        cause->signal = (Signal){0};
        cause->kind = KIND_SNAPSHOT;
    } else {
        find_first_signal(analysis);
        explain_signal(analysis);
        explain_refused_call(analysis);
        if (!dump_is_corrupt(analysis->process.dump))
            find_exiting_thread(analysis);
    }
    if (analysis->deadlock.count && (cause->kind == KIND_KILLED || cause->kind == KIND_SNAPSHOT))
        explain_deadlock(analysis);
}
