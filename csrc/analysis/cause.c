#include "analysis/cause.h"

#include <signal.h>
#include <stdio.h>

#include "unwind/instruction.h"

enum { DEADLOCK_SHOWN = 16, SENDER_UNKNOWN = -1 };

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

static bool is_fault_signal(int number)
{
    return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
           number == SIGTRAP;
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
    uint64_t pc = dump->threads.items[0].registers.pc - (dump->arch->link < 0);
    Instruction trap = instruction_at(process, pc);
    Range function;
    bool in_padding = process_function_at(process, pc + 1, &function) && function.start > pc;
    bool programs_own = trap.transfer == TRAPS && !in_padding &&
                        (dump->arch->link >= 0 || dump->signal.code == SI_KERNEL);
    return !programs_own && !(dump->signal.has_details && dump->signal.code <= 0 &&
                              dump->signal.sender == dump->pid);
}

static bool is_within(const Frames *frames, size_t physical, const char *functions)
{
    VEC_EACH (frame, frames) {
        if (frame->physical < physical)
            continue;
        if (frame->role != ROLE_MACHINERY || frame->is_trampoline)
            break;
        if (in_word_list(functions, frame->source.function))
            return true;
    }
    return false;
}

static bool is_raising(const Frames *frames, size_t physical)
{
    /* Some have another name in libc's debug information than in its symbol table. */
    return is_within(frames, physical,
                     "raise gsignal abort pthread_kill __pthread_kill kill __kill tgkill __tgkill");
}

static bool raised_by_itself(const Report *report)
{
    const Signal *signal = &report->cause.signal;
    if (!signal->has_details)
        return is_raising(&report->threads.items[0].frames, report->cause.frame);
    return signal->code <= 0 && signal->sender == report->process.dump->pid;
}

/* A signal is blocked in its own handler. Raised there, as glog does, it arrives once the handler
 * has returned: at the faulting instruction, with no trace of the raising on the stack. */
static bool is_fault_raised_again(const Report *report)
{
    const Frames *frames = &report->threads.items[0].frames;
    int number = report->cause.signal.number;
    return is_fault_signal(number) && number != SIGTRAP && raised_by_itself(report) &&
           frames->count && !is_raising(frames, report->cause.frame) &&
           !same_text(frames->items[0].source.function, "syscall");
}

/* The fatal signal that an interruption stands for; its number is 0 if it was none. */
static Signal fatal_signal_of(const Report *report, const Interruption *interruption, size_t frame)
{
    int last = report->cause.signal.number;
    Signal given = interruption->signal, fault = interruption->last_fault;
    if (given.number)
        return is_fault_signal(given.number) || given.number == SIGABRT || given.number == last
                   ? given
                   : (Signal){0};
    const Frames *frames = &report->threads.items[0].frames;
    if (is_raising(frames, frame)) {
        unsigned third = report->process.dump->arch->syscall_arguments[2]; /* tgkill's signal */
        bool aborts =
            is_within(frames, frame, "abort") || interruption->registers.value[third] == SIGABRT;
        return last == SIGABRT && aborts ? (Signal){SIGABRT} : (Signal){0};
    }
    if (!fault.has_details)
        return fault;
    /* The processor's state does not tell these apart. */
    if (is_fault_signal(last) && (!fault.number || (fault.number == SIGSEGV && last == SIGBUS)))
        fault.number = last;
    return fault.number == last || last == SIGABRT ? fault : (Signal){0};
}

/* A handler that takes no siginfo leaves no record of a signal that was sent, so the one that it
 * raises is taken to be the same. But not those with which code reports a failure of its own. */
static Signal signal_passed_on(const Report *report, const Interruption *interruption)
{
    int last = report->cause.signal.number;
    if (interruption->signal.number || last == SIGABRT || last == SIGTRAP)
        return (Signal){0};
    return (Signal){last, .has_details = true, .code = SI_USER, .sender = SENDER_UNKNOWN};
}

/* A crash handler ends by raising a signal, which is then all that the kernel records. */
static void find_first_signal(Report *report)
{
    ThreadReport *crashed = &report->threads.items[0];
    const Stack *stack = crashed->stack;
    Cause *cause = &report->cause;
    size_t frame = 0;
    VEC_EACH (interruption, &stack->interruptions) {
        while (frame < stack->frames.count && !stack->frames.items[frame++].is_trampoline) {
        }
        if (!raised_by_itself(report) || frame == stack->frames.count)
            break;
        Signal first = fatal_signal_of(report, interruption, frame);
        if (!first.number)
            first = signal_passed_on(report, interruption);
        if (!first.number)
            break;
        *cause = (Cause){first, .frame = frame, .registers = &interruption->registers};
    }
    VEC_EACH (handler, &crashed->frames) {
        if (handler->physical < cause->frame)
            handler->role = ROLE_HANDLER;
    }
}

static void explain_deadlock(Report *report)
{
    AUTO_FREE Text message = {0};
    const ThreadReport *threads = report->threads.items;
    text_printf(&message, "thread %d", threads[report->deadlock.items[0]].thread->tid);
    for (size_t i = 0; i < report->deadlock.count && i < DEADLOCK_SHOWN; i++)
        text_printf(&message, "%s waits for %d", i ? ", which" : "",
                    threads[report->deadlock.items[i]].mutex_owner);
    report->cause.kind = KIND_DEADLOCK;
    report->cause.message = arena_strdup(&report->arena, message.bytes);
}

static void explain_kill(Report *report)
{
    Cause *cause = &report->cause;
    const Signal *signal = &cause->signal;
    cause->kind = KIND_KILLED;
    /* The kernel sends SIGXFSZ in the name of the process itself. */
    bool by_other = signal->has_details && signal->code == SI_USER && signal->sender &&
                    signal->sender != report->process.dump->pid;
    if (signal->sender == SENDER_UNKNOWN)
        cause->message = "passed on by a signal handler, which left no record of the sender";
    else if (!by_other && (signal->number == SIGXCPU || signal->number == SIGXFSZ))
        cause->message = signal->number == SIGXCPU ? "it ran out of its CPU time (ulimit -t)"
                                                   : "a file grew past its size limit (ulimit -f)";
    else if (signal->number == SIGSYS && signal->code > 0)
        cause->message = "a seccomp filter forbade a system call";
    else if (signal->has_details && signal->code > 0)
        cause->message = "sent by the kernel or the terminal";
    else if (signal->has_details && signal->sender)
        cause->message = arena_printf(&report->arena, "sent by process %d", signal->sender);
    else if (signal->has_details)
        cause->message = "sent by a process outside its PID namespace";
}

void find_cause(Report *report)
{
    Cause *cause = &report->cause;
    *cause = (Cause){report->process.dump->signal,
                     .registers = &report->threads.items[0].thread->registers};
    if (is_snapshot(&report->process)) {
        cause->signal = (Signal){0};
        cause->kind = KIND_SNAPSHOT;
    } else {
        find_first_signal(report);
        if (is_fault_raised_again(report))
            cause->signal = (Signal){cause->signal.number};
        const Signal *signal = &cause->signal;
        if (raised_by_itself(report))
            explain_abort(report);
        else if (is_fault_signal(signal->number) && (!signal->has_details || signal->code > 0))
            explain_fault(report);
        else
            explain_kill(report);
    }
    if (report->deadlock.count && (cause->kind == KIND_KILLED || cause->kind == KIND_SNAPSHOT))
        explain_deadlock(report);
}
