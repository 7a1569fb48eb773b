#include "cause/sender.h"

#include <signal.h>

#include "unwind/instruction.h"
#include "unwind/stopped.h"

bool is_sent_by_process(const Signal *signal)
{
    return signal->code == SI_USER || signal->code == SI_TKILL || signal->code == SI_QUEUE;
}

bool is_within(const Frames *frames, size_t physical, const char *functions)
{
    VEC_EACH (frame, frames) {
        if (frame->physical < physical)
            continue;
        if (frame->role != ROLE_MACHINERY || frame->signal_frame)
            break;
        if (in_word_list(functions, name_of_work(frame)))
            return true;
    }
    return false;
}

/* The signal is the second or third argument of kill, tgkill and similar calls. musl and older
 * glibcs block it during raise, so it arrives in sigprocmask, whose fourth argument is the size of
 * a mask. */
static bool has_sending_arguments(const Arch *arch, const Registers *registers, int signal)
{
    enum { MASK_SIZE = 8 };
    const uint64_t *value = registers->value;
    const uint8_t *argument = arch->syscall.arguments;
    bool may_send = !arch->syscall.sending[0];
    for (size_t i = 0; i < COUNT_OF(arch->syscall.sending); i++)
        may_send |= value[arch->syscall.number] == arch->syscall.sending[i];
    return may_send && !value[arch->result] &&
           ((int)value[argument[1]] == signal || (int)value[argument[2]] == signal ||
            ((uint32_t)value[argument[0]] <= SIG_SETMASK && value[argument[3]] == MASK_SIZE));
}

Raising judge_raising(Analysis *analysis, size_t frame, const Registers *registers, int signal)
{
    Process *process = &analysis->process;
    const Arch *arch = process->dump->arch;
    const Frames *frames = &crashed_thread(analysis)->frames;
    /* Some have another name in libc's debug information than in its symbol table. */
    if (is_within(frames, frame,
                  "raise gsignal abort pthread_kill __pthread_kill kill __kill tgkill __tgkill"))
        return RAISES;
    if (register_known(registers, arch->syscall.arguments[3])) {
        /* Without the code, the number of the system call has to be enough. */
        bool in_call = in_system_call(process, registers) ||
                       (arch->syscall.sending[0] &&
                        instruction_at(process, registers->pc).transfer == UNREADABLE);
        return in_call && has_sending_arguments(arch, registers, signal) ? RAISES : DOES_NOT_RAISE;
    }
    /* A log has only names. Other logs than the handler's may leave out the innermost frames. */
    const LogTrace *log = process->dump->log;
    VEC_EACH (innermost, frames) {
        const char *name = innermost->function;
        if (innermost->physical == frame && log && log->format == LOG_HANDLER && name &&
            !strstr(name, "kill") && !strstr(name, "sig") && !strstr(name, "syscall"))
            return DOES_NOT_RAISE;
    }
    return MAY_RAISE;
}

static const char *describe_sender(Analysis *analysis)
{
    static const char NO_RECORD[] = "the dump does not record who sent the signal";
    const Dump *dump = analysis->process.dump;
    const Signal *signal = &analysis->cause.signal;
    if (!signal->has_details)
        return NO_RECORD;
    if (signal->code > 0)
        return "sent by the kernel or the terminal";
    if (signal->code == SI_TIMER)
        return "sent by one of the process's timers";
    if (!is_sent_by_process(signal))
        return "sent by the kernel, to signal input or output";
    if (signal->sender == dump->pid && (dump->pid || signal->code != SI_USER))
        return "sent from within the process: by another thread, or by a signal handler that "
               "passed it on";
    if (signal->sender)
        return arena_printf(&analysis->report.arena, "sent by process %d", signal->sender);
    return dump->lacks_senders || !dump->pid ? NO_RECORD
                                             : "sent by a process outside its PID namespace";
}

void explain_kill(Analysis *analysis)
{
    Cause *cause = &analysis->cause;
    Signal *signal = &cause->signal;
    /* The kernel sends SIGXFSZ and SIGPIPE in the name of the process itself. */
    bool in_own_name = signal->code == SI_USER && signal->sender == analysis->process.dump->pid;
    bool by_kernel = signal->has_details && (signal->code == SI_KERNEL || in_own_name);
    cause->kind = KIND_KILLED;
    if (signal->sender == SENDER_UNKNOWN)
        cause->message = "passed on by a signal handler, which left no record of the sender";
    else if (by_kernel && signal->number == SIGXCPU)
        cause->message = "it ran out of its CPU time (ulimit -t)";
    else if (by_kernel && signal->number == SIGXFSZ)
        cause->message = "a file grew past its size limit (ulimit -f)";
    else if (by_kernel && signal->number == SIGPIPE)
        cause->message = "it wrote to a pipe or socket that nobody reads";
    else
        cause->message = describe_sender(analysis);
    if (signal->sender == SENDER_UNKNOWN || !is_sent_by_process(signal))
        signal->sender = 0;
}
