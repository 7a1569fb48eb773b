#include "unwind/stopped.h"

#include <signal.h>

#include "unwind/instruction.h"

enum { X86_64_RCX = 2, INT3 = 0xcc, FUNCTION_MAX = 1 << 20 };

static bool is_system_call(Process *process, uint64_t address)
{
    uint32_t code = 0;
    process_read(process, address, &code, sizeof code);
    uint16_t machine = process->dump->arch->machine;
    return machine == EM_AARCH64 ? code == 0xd4000001
                                 : (uint16_t)code == (machine == EM_386 ? 0x80cd : 0x050f);
}

bool in_system_call(Process *process, const Registers *registers)
{
    const Arch *arch = process->dump->arch;
    uint64_t pc = registers->pc, length = arch->machine == EM_AARCH64 ? 4 : 2;
    /* `syscall` leaves its end in rcx. The pc is back at its start if it is to be repeated. */
    if (arch->machine == EM_X86_64 && register_known(registers, X86_64_RCX)) {
        uint64_t end = registers->value[X86_64_RCX];
        return (end == pc || end == pc + length) && dump_is_code(process->dump, pc) &&
               (is_system_call(process, end - length) ||
                instruction_at(process, pc).transfer == UNREADABLE);
    }
    return is_system_call(process, pc - length) || is_system_call(process, pc);
}

bool follows_breakpoint(Process *process, uint64_t pc)
{
    uint8_t byte = 0;
    Range function;
    if (process->dump->arch->machine == EM_AARCH64 || !process_read(process, pc - 1, &byte, 1) ||
        byte != INT3)
        return false;
    if (!process_function_at(process, pc - 1, &function))
        return !process_function_at(process, pc, &function);
    uint64_t at = pc - function.start < FUNCTION_MAX ? function.start : pc - 1;
    for (uint8_t length = 1; length && at < pc - 1; at += length)
        length = instruction_at(process, at).length;
    return at < pc;
}

Registers registers_at_stop(Process *process, const Thread *thread)
{
    const Dump *dump = process->dump;
    Registers registers = thread->registers;
    if (thread != dump->threads.items || dump->signal.number != SIGTRAP ||
        dump->arch->machine == EM_AARCH64)
        return registers;
    /* A debugger's own breakpoints have this code too, but it has set the pc back. */
    bool by_int3 = dump->signal.has_details && dump->signal.code == SI_KERNEL && !dump->by_debugger;
    registers.pc -= by_int3 || follows_breakpoint(process, registers.pc);
    return registers;
}
