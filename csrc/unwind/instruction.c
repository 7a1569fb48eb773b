#include "unwind/instruction.h"

enum { NEAR_SP = 64 << 10, NEIGHBOURHOOD = 48 };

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

bool starts_system_call(Process *process, uint64_t address)
{
    const FixedCode *calls = process->dump->arch->syscall.instructions;
    return has_code_at(process, address, calls[0]) || has_code_at(process, address, calls[1]);
}

bool ends_system_call(Process *process, uint64_t address)
{
    const FixedCode *calls = process->dump->arch->syscall.instructions;
    return has_code_at(process, address - calls[0].size, calls[0]) ||
           has_code_at(process, address - calls[1].size, calls[1]);
}

const Arch *decoder_at(Process *process, uint64_t address)
{
    const Arch *arch = process->dump->arch;
    if (!arch->second_set.decoder)
        return arch;
    const Module *module = dump_module_at(process->dump, address);
    const Symbol *function = module ? binary_function_at(process_binary_with_code(process, module),
                                                         address - module->start)
                                    : NULL;
    if (function && function->sized)
        return function->in_second_set ? arch->second_set.decoder : arch;
    uint8_t bytes[2 * NEIGHBOURHOOD + 4];
    uint64_t word = address - address % 4;
    size_t before = NEIGHBOURHOOD, size = process_read(process, word - before, bytes, sizeof bytes);
    if (size < before + 4) /* the code starts here */
        size = process_read(process, word - (before = 0), bytes, sizeof bytes);
    return size >= 4 && arch->second_set.is_likely(reader_over(bytes, size), before)
               ? arch->second_set.decoder
               : arch;
}

uint64_t toc_at(Process *process, uint64_t address)
{
    const Module *module =
        process->dump->arch->toc.bias ? dump_module_at(process->dump, address) : NULL;
    return module ? process_symbol(process, module, TOC_SYMBOL) : 0;
}

Instruction instruction_at(Process *process, uint64_t address)
{
    uint8_t bytes[INSTRUCTION_WINDOW];
    Reader code = code_window(process, address, bytes);
    if (!code.size || !process->dump->arch->decode)
        return (Instruction){.transfer = UNREADABLE};
    const Arch *arch = decoder_at(process, address);
    Instruction found = arch->decode(arch, code, address);
    uint64_t toc = found.is_through_toc ? toc_at(process, address) : 0;
    if (toc)
        found.slot = toc + (uint64_t)found.got_offset;
    return found;
}

Accesses accesses_at(Process *process, const Registers *registers)
{
    const Arch *arch = process->dump->arch;
    uint8_t bytes[INSTRUCTION_WINDOW];
    Reader code = code_window(process, registers->pc, bytes);
    const Arch *decoder = decoder_at(process, registers->pc);
    if (registers->known != (uint32_t)(((uint64_t)1 << arch->register_count) - 1))
        registers = NULL;
    Accesses found = arch->accesses ? decoder->accesses(decoder, code, registers) : (Accesses){0};
    for (Access *each = found.items; registers && each < found.items + found.count; each++)
        each->near_sp =
            each->address - registers->value[arch->sp] + NEAR_SP < 2 * (uint64_t)NEAR_SP;
    return found;
}

Instruction transfer_before(Process *process, uint64_t end, Transfer wanted)
{
    const Dump *dump = process->dump;
    const Arch *arch = decoder_at(process, end - 1);
    bool readable = false;
    for (const uint8_t *length = arch->transfer_lengths; *length; length++) {
        uint8_t bytes[8];
        if (process_read(process, end - *length, bytes, *length) != *length)
            continue;
        readable = true;
        Instruction found = arch->decode(arch, reader_over(bytes, *length), end - *length);
        bool fits = found.transfer == wanted || (wanted == JUMPS && found.transfer == BRANCHES);
        if (fits && found.length == *length && (!found.target || dump_is_code(dump, found.target)))
            return found;
    }
    return (Instruction){.transfer = readable ? UNDECODABLE : UNREADABLE};
}
