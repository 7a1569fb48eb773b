#include "unwind/signal_frame.h"

#include <signal.h>

#include "io/files.h"
#include "unwind/instruction.h"
#include "unwind/stopped.h"

enum { SIGINFO_SIZE = 128, SIGINFO_USED = 48, CONTEXT_SIZE = 40 * 8 };

static uint64_t word_at(void *dump, uint64_t address)
{
    return dump_word(dump, address);
}

const Trampoline *trampoline_at(Process *process, uint64_t pc)
{
    const Arch *arch = process->dump->arch;
    uint8_t bytes[INSTRUCTION_WINDOW];
    size_t size = code_window(process, pc, bytes).size;
    for (size_t i = 0; i < COUNT_OF(arch->trampolines); i++) {
        FixedCode code = arch->trampolines[i].code;
        if (code.size && size >= code.size && memcmp(bytes, code.bytes, code.size) == 0)
            return &arch->trampolines[i];
    }
    return NULL;
}

const Trampoline *trampoline_by_stack(Dump *dump, uint64_t sp)
{
    const Arch *arch = dump->arch;
    return arch->signal_frame_at ? arch->signal_frame_at(arch, (Memory){dump, word_at}, sp) : NULL;
}

bool read_interruption(Process *process, const Trampoline *trampoline, uint64_t sp,
                       Interruption *found)
{
    Dump *dump = process->dump;
    const Arch *arch = dump->arch;
    uint8_t bytes[CONTEXT_SIZE];
    uint64_t context = sp + (uint64_t)trampoline->context;
    *found = (Interruption){0};
    if (!read_registers(arch, &arch->sigcontext,
                        reader_over(bytes, dump_read(dump, context, bytes, sizeof bytes)),
                        &found->registers))
        return false;
    /* After a system call, the processor's state says nothing of why the signal came. */
    bool in_syscall = in_system_call(process, &found->registers);
    uint64_t trap = dump_word(dump, context + (uint64_t)arch->fault_slots.trap * arch->word);
    uint64_t address = dump_word(dump, context + (uint64_t)arch->fault_slots.address * arch->word);
    if (!in_syscall && arch->fault_signal)
        found->last_fault = arch->fault_signal(trap, address, found->registers.pc);
    /* A thread that has never trapped has trap number 0, which also means a division error. */
    if (found->last_fault.number == SIGFPE && !accesses_at(process, &found->registers).divides)
        found->last_fault = (Signal){0};

    /* Without SA_SIGINFO the kernel leaves whatever the stack held. With it, it clears the rest. */
    Signal signal = {0};
    uint64_t siginfo = trampoline->siginfo >= 0 ? sp + (uint64_t)trampoline->siginfo
                       : arch->find_siginfo ? arch->find_siginfo((Memory){dump, word_at}, context)
                                            : 0;
    size_t size = siginfo ? dump_read(dump, siginfo, bytes, SIGINFO_SIZE) : 0;
    if (size == SIGINFO_SIZE && all_zero(bytes + SIGINFO_USED, size - SIGINFO_USED) &&
        parse_siginfo(arch, reader_over(bytes, size), &signal) && signal.number > 0 &&
        signal.number < NSIG && signal.code >= SI_TKILL && signal.code <= SI_KERNEL &&
        (signal.code > 0 ? !in_syscall : signal.sender > 0))
        found->signal = signal;
    if (is_from_seccomp(&signal) && signal.address == found->registers.pc)
        found->refusal = signal;
    if ((found->signal.number ?: found->last_fault.number) == SIGTRAP)
        found->registers.pc -= breakpoint_before(process, found->registers.pc);
    return true;
}
