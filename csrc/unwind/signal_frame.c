#include "unwind/signal_frame.h"

#include <signal.h>

#include "io/files.h"
#include "unwind/access.h"
#include "unwind/stopped.h"

enum { SIGINFO_SIZE = 128, SIGINFO_USED = 48, CONTEXT_SIZE = 33 * 8, NONE = -1 };
enum { X86_64_CONTEXT = 40, X86_64_SEGMENTS = 18 * 8, X86_64_FPSTATE = 23 * 8 };

struct Trampoline {
    uint16_t machine;
    const char *code;
    size_t code_size;
    int context, siginfo;    /* from sp */
    int trap, fault_address; /* from the context, in words */
};

static const Trampoline TRAMPOLINES[] = {
    {EM_X86_64, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9, X86_64_CONTEXT, 304, 20, 22},
    {EM_X86_64, "\xb8\x0f\0\0\0\x0f\x05", 7, X86_64_CONTEXT, 304, 20, 22},
    {EM_386, "\xb8\xad\0\0\0\xcd\x80", 7, 160, 12, 12, 21},
    {EM_386, "\x58\xb8\x77\0\0\0\xcd\x80", 8, 4, NONE, 12, 21},
    {EM_AARCH64, "\x68\x11\x80\xd2\x01\0\0\xd4", 8, 312, 0, NONE, NONE},
};

const Trampoline *trampoline_at(Process *process, uint64_t pc)
{
    uint8_t code[16];
    size_t size = process_read(process, pc, code, sizeof code);
    for (const Trampoline *known = TRAMPOLINES; known < TRAMPOLINES + COUNT_OF(TRAMPOLINES);
         known++) {
        if (known->machine == process->dump->arch->machine && size >= known->code_size &&
            memcmp(code, known->code, known->code_size) == 0)
            return known;
    }
    return NULL;
}

const Trampoline *trampoline_by_stack(Dump *dump, uint64_t sp)
{
    enum { USER_CODE_SEGMENT = 0x33, FLAGS_MAX = 7, FPSTATE_REACH = 1024 };
    enum { AARCH64_FIRST_RECORD = 592, FPSIMD_MAGIC = 0x46508001 };
    if (dump->arch->machine == EM_AARCH64)
        return (uint32_t)dump_word(dump, sp + AARCH64_FIRST_RECORD) == FPSIMD_MAGIC
                   ? &TRAMPOLINES[COUNT_OF(TRAMPOLINES) - 1]
                   : NULL;
    uint64_t context = sp + X86_64_CONTEXT;
    bool fits = dump->arch->machine == EM_X86_64 && dump_word(dump, sp) <= FLAGS_MAX &&
                (uint16_t)dump_word(dump, context + X86_64_SEGMENTS) == USER_CODE_SEGMENT &&
                dump_word(dump, context + X86_64_FPSTATE) - sp < FPSTATE_REACH;
    return fits ? &TRAMPOLINES[0] : NULL;
}

static Signal fault_from_x86_trap(Process *process, uint64_t trap, uint64_t address,
                                  const Registers *registers)
{
    enum { DIVIDE = 0, BREAKPOINT = 3, INVALID_OPCODE = 6, PROTECTION = 13, PAGE_FAULT = 14 };
    uint64_t pc = registers->pc;
    /* 0 is also what a thread has before its first trap. */
    if (trap == DIVIDE && accesses_at(process, registers).divides)
        return (Signal){SIGFPE, true, FPE_INTDIV, .address = pc};
    if (trap == BREAKPOINT || trap == PROTECTION)
        return (Signal){trap == BREAKPOINT ? SIGTRAP : SIGSEGV, true, SI_KERNEL};
    if (trap == INVALID_OPCODE)
        return (Signal){SIGILL, true, ILL_ILLOPN, .address = pc};
    return trap == PAGE_FAULT ? (Signal){SIGSEGV, true, FAULT_CODE_UNKNOWN, .address = address}
                              : (Signal){0};
}

bool read_interruption(Process *process, const Trampoline *trampoline, uint64_t sp,
                       Interruption *found)
{
    Dump *dump = process->dump;
    const Arch *arch = dump->arch;
    uint8_t bytes[CONTEXT_SIZE];
    uint64_t context = sp + (uint64_t)trampoline->context;
    *found = (Interruption){.trampoline_sp = sp};
    if (!read_registers(arch, &arch->sigcontext,
                        reader_over(bytes, dump_read(dump, context, bytes, sizeof bytes)),
                        &found->registers))
        return false;
    /* After a system call, the processor's state says nothing of why the signal came. */
    bool in_syscall = in_system_call(process, &found->registers);
    if (!in_syscall && trampoline->trap != NONE)
        found->last_fault = fault_from_x86_trap(
            process, dump_word(dump, context + (uint64_t)trampoline->trap * arch->word),
            dump_word(dump, context + (uint64_t)trampoline->fault_address * arch->word),
            &found->registers);
    else if (!in_syscall)
        found->last_fault =
            (Signal){0, true, FAULT_CODE_UNKNOWN, .address = dump_word(dump, context - 8)};

    /* Without SA_SIGINFO the kernel leaves whatever the stack held. With it, it clears the rest. */
    Signal signal;
    size_t size = trampoline->siginfo == NONE
                      ? 0
                      : dump_read(dump, sp + (uint64_t)trampoline->siginfo, bytes, SIGINFO_SIZE);
    if (size == SIGINFO_SIZE && all_zero(bytes + SIGINFO_USED, size - SIGINFO_USED) &&
        parse_siginfo(arch, reader_over(bytes, size), &signal) && signal.number > 0 &&
        signal.number < NSIG && signal.code >= SI_TKILL && signal.code <= SI_KERNEL &&
        (signal.code > 0 ? !in_syscall : signal.sender > 0))
        found->signal = signal;
    if ((found->signal.number ?: found->last_fault.number) == SIGTRAP)
        found->registers.pc -= follows_breakpoint(process, found->registers.pc);
    return true;
}
