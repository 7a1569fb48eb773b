#include "unwind/instruction.h"

enum { NEAR_SP = 64 << 10 };

Reader code_window(Process *process, uint64_t address, uint8_t window[INSTRUCTION_WINDOW])
{
    return reader_over(window, process_read(process, address, window, INSTRUCTION_WINDOW));
}

bool has_code_at(Process *process, uint64_t address, FixedCode code)
{
    uint8_t bytes[INSTRUCTION_WINDOW];
    return code.size && process_read(process, address, bytes, code.size) == code.size &&
           memcmp(bytes, code.bytes, code.size) == 0;
}

Instruction instruction_at(Process *process, uint64_t address)
{
    const Arch *arch = process->dump->arch;
    uint8_t bytes[INSTRUCTION_WINDOW];
    Reader code = code_window(process, address, bytes);
    return code.size && arch->decode ? arch->decode(arch, code, address)
                                     : (Instruction){.transfer = UNREADABLE};
}

Accesses accesses_at(Process *process, const Registers *registers)
{
    const Arch *arch = process->dump->arch;
    uint8_t bytes[INSTRUCTION_WINDOW];
    Reader code = code_window(process, registers->pc, bytes);
    if (registers->known != (uint32_t)(((uint64_t)1 << arch->register_count) - 1))
        registers = NULL;
    Accesses found = arch->accesses ? arch->accesses(arch, code, registers) : (Accesses){0};
    for (Access *each = found.items; registers && each < found.items + found.count; each++)
        each->near_sp =
            each->address - registers->value[arch->sp] + NEAR_SP < 2 * (uint64_t)NEAR_SP;
    return found;
}

Instruction transfer_before(Process *process, uint64_t end, Transfer wanted)
{
    const Dump *dump = process->dump;
    bool readable = false;
    for (const uint8_t *length = dump->arch->transfer_lengths; *length; length++) {
        uint8_t bytes[8];
        if (process_read(process, end - *length, bytes, *length) != *length)
            continue;
        readable = true;
        Instruction found =
            dump->arch->decode(dump->arch, reader_over(bytes, *length), end - *length);
        bool fits = found.transfer == wanted || (wanted == JUMPS && found.transfer == BRANCHES);
        if (fits && found.length == *length && (!found.target || dump_is_code(dump, found.target)))
            return found;
    }
    return (Instruction){.transfer = readable ? UNDECODABLE : UNREADABLE};
}
