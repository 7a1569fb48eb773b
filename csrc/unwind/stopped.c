#include "unwind/stopped.h"

#include <signal.h>

#include "unwind/instruction.h"

enum { FUNCTION_MAX = 1 << 20 };

bool in_system_call(Process *process, const Registers *registers)
{
    const Arch *arch = process->dump->arch;
    FixedCode call = arch->syscall.instructions[0];
    uint64_t pc = registers->pc;
    /* The pc is after the instruction, or back at its start if the call is to be restarted. */
    if (register_known(registers, (unsigned)arch->syscall.return_address)) {
        uint64_t end = registers->value[arch->syscall.return_address];
        return (end == pc || end == pc + call.size) && dump_is_code(process->dump, pc) &&
               (has_code_at(process, end - call.size, call) ||
                instruction_at(process, pc).transfer == UNREADABLE);
    }
    return ends_system_call(process, pc) || starts_system_call(process, pc);
}

bool exits_thread(Process *process, uint64_t pc)
{
    enum { INSTRUCTIONS_MAX = 4 };
    const Arch *arch = process->dump->arch;
    Constant registers[REGISTER_COUNT] = {0};
    for (int i = 0; arch->syscall.exit && i < INSTRUCTIONS_MAX; i++) {
        if (starts_system_call(process, pc))
            return registers[arch->syscall.number].value == arch->syscall.exit;
        Instruction next = instruction_at(process, pc);
        if (next.transfer != GOES_ON)
            break;
        const Arch *decoder = decoder_at(process, pc);
        uint8_t bytes[INSTRUCTION_WINDOW];
        decoder->track_constants(decoder, code_window(process, pc, bytes), pc, registers);
        pc += next.length;
    }
    return false;
}

unsigned breakpoint_before(Process *process, uint64_t pc)
{
    FixedCode breakpoint = process->dump->arch->breakpoint;
    uint64_t start = pc - breakpoint.size;
    Range function;
    if (!has_code_at(process, start, breakpoint))
        return 0;
    if (!process_function_at(process, start, &function))
        return process_function_at(process, pc, &function) ? 0 : breakpoint.size;
    uint64_t at = pc - function.start < FUNCTION_MAX ? function.start : start;
    for (uint8_t length = 1; length && at < start; at += length)
        length = instruction_at(process, at).length;
    return at < pc ? breakpoint.size : 0;
}

Registers registers_at_stop(Process *process, const Thread *thread)
{
    const Dump *dump = process->dump;
    Registers registers = thread->registers;
    if (thread != dump->threads.items || dump->signal.number != SIGTRAP)
        return registers;
    /* A debugger's own breakpoints have this code too, but it has set the pc back. */
    bool is_sure = dump->signal.has_details && dump->signal.code == SI_KERNEL && !dump->by_debugger;
    registers.pc -=
        is_sure ? dump->arch->breakpoint.size : breakpoint_before(process, registers.pc);
    return registers;
}
