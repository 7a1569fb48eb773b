#include "unwind/instruction.h"

#include "unwind/access.h"

enum { NEAR_SP = 64 << 10 };

static Instruction decode(const Arch *arch, Reader code, uint64_t address)
{
    if (!code.size)
        return (Instruction){.transfer = UNREADABLE};
    return arch->machine == EM_AARCH64 ? decode_aarch64(code, address)
                                       : decode_x86(code, address, arch->word == 8);
}

Instruction instruction_at(Process *process, uint64_t address)
{
    uint8_t bytes[INSTRUCTION_WINDOW];
    size_t size = process_read(process, address, bytes, sizeof bytes);
    return decode(process->dump->arch, reader_over(bytes, size), address);
}

Accesses accesses_at(Process *process, const Registers *registers)
{
    const Arch *arch = process->dump->arch;
    uint8_t bytes[INSTRUCTION_WINDOW];
    Reader code = reader_over(bytes, process_read(process, registers->pc, bytes, sizeof bytes));
    if (registers->known != (uint32_t)(((uint64_t)1 << arch->register_count) - 1))
        registers = NULL;
    Accesses found = arch->machine == EM_AARCH64 ? aarch64_accesses(code, registers)
                                                 : x86_accesses(code, arch->word == 8, registers);
    for (Access *each = found.items; registers && each < found.items + found.count; each++)
        each->near_sp =
            each->address - registers->value[arch->sp] + NEAR_SP < 2 * (uint64_t)NEAR_SP;
    return found;
}

Instruction transfer_before(Process *process, uint64_t end, Transfer wanted)
{
    /* x86 cannot be decoded backwards. The longer forms are less likely to appear by chance. */
    static const uint8_t x86_lengths[] = {5, 6, 7, 2, 3, 4, 0}, aarch64_lengths[] = {4, 0};
    const Dump *dump = process->dump;
    bool readable = false;
    for (const uint8_t *length = dump->arch->machine == EM_AARCH64 ? aarch64_lengths : x86_lengths;
         *length; length++) {
        uint8_t bytes[8];
        if (process_read(process, end - *length, bytes, *length) != *length)
            continue;
        readable = true;
        Instruction found = decode(dump->arch, reader_over(bytes, *length), end - *length);
        bool fits = found.transfer == wanted || (wanted == JUMPS && found.transfer == BRANCHES);
        if (fits && found.length == *length && (!found.target || dump_is_code(dump, found.target)))
            return found;
    }
    return (Instruction){.transfer = readable ? UNDECODABLE : UNREADABLE};
}
