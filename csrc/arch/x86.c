#include "arch/x86.h"

#include <signal.h>

#include "arch/x86_fields.h"
#include "base/vec.h"

static void find_transfer(const X86Fields *fields, uint64_t end, Instruction *found)
{
    unsigned opcode = fields->opcode;
    uint64_t mask = fields->is_64_bit ? UINT64_MAX : UINT32_MAX;
    int extension = fields->reg & 7;
    if (opcode == 0xff && (extension == 2 || extension == 4)) {
        found->transfer = extension == 2 ? CALLS : JUMPS;
        if (fields->absolute)
            found->slot = ((fields->is_64_bit ? end : 0) + (uint64_t)fields->displacement) & mask;
        found->is_through_got = !fields->is_64_bit && found->transfer == JUMPS &&
                                fields->base == X86_BX && found->length == 6;
        found->got_offset = (int32_t)fields->displacement;
        return;
    }
    if (opcode == 0xe8)
        found->transfer = CALLS;
    else if (opcode == 0xe9 || opcode == 0xeb)
        found->transfer = JUMPS;
    else if (opcode >> 4 == 7 || opcode >> 4 == 0x18 || (opcode & ~3U) == 0xe0)
        found->transfer = BRANCHES;
    if (found->transfer != GOES_ON)
        found->target = (end + (uint64_t)fields->immediate) & mask;
    else if (opcode == 0xc2 || opcode == 0xc3)
        found->transfer = RETURNS;
    else if (opcode == 0xcc || opcode == 0xf4 || opcode == MAP_0F + 0x0b || opcode == MAP_0F + 0xb9)
        found->transfer = TRAPS; /* int3, hlt, ud2, ud1 */
}

static void set_effect(Instruction *found, StackEffect effect, int64_t amount)
{
    found->effect = effect;
    found->amount = amount;
}

/* `to` = `from` + `amount`, for mov and lea. */
static void find_move(int to, int from, int64_t amount, Instruction *found)
{
    if (to == X86_SP)
        set_effect(found,
                   from == X86_SP   ? SP_MOVES
                   : from == X86_BP ? SP_FROM_FP
                                    : SP_LOST,
                   amount);
    else if (to == X86_BP && from == X86_SP)
        set_effect(found, FP_FROM_SP, amount);
}

static void find_stack_effect(const X86Fields *fields, Instruction *found)
{
    enum { PUSH = 6 };
    unsigned opcode = fields->opcode;
    int64_t word = fields->is_64_bit ? 8 : 4;
    int extension = fields->reg & 7;
    if (opcode >> 4 == 5) {
        bool pops = opcode & 8;
        found->amount = pops ? word : -word;
        if (register_in_opcode(fields) == X86_BP)
            found->fp = pops ? RESTORED : SAVED;
    } else if (opcode == 0x68 || opcode == 0x6a || opcode == 0x9c ||
               (opcode == 0xff && extension == PUSH)) {
        found->amount = -word;
    } else if (opcode == 0x8f || opcode == 0x9d) {
        found->amount = word;
    } else if (opcode == 0xc9) { /* leave */
        set_effect(found, SP_FROM_FP, word);
        found->fp = RESTORED;
    } else if ((opcode == 0x81 || opcode == 0x83) && fields->rm == X86_SP && extension != CMP) {
        set_effect(found, extension == ADD || extension == SUB ? SP_MOVES : SP_LOST,
                   extension == ADD ? fields->immediate : -fields->immediate);
    } else if (opcode == 0x89) {
        find_move(fields->rm, fields->reg, 0, found);
    } else if (opcode == 0x8b) {
        find_move(fields->reg, fields->rm, 0, found);
    } else if (opcode == 0x8d) {
        find_move(fields->reg, fields->index == NO_REGISTER ? fields->base : NO_REGISTER,
                  fields->displacement, found);
    } else if (opcode == 0xc8 || (opcode < 0x38 && (opcode & 5) == 1 &&
                                  (opcode & 2 ? fields->reg : fields->rm) == X86_SP)) {
        found->effect = SP_LOST; /* enter, or arithmetic with a register */
    }
}

Instruction x86_decode(const Arch *arch, Reader code, uint64_t address)
{
    X86Fields fields;
    if (!x86_read_fields(&code, arch->word == 8, &fields))
        return (Instruction){.transfer = UNDECODABLE};
    Instruction found = {.length = (uint8_t)code.position};
    find_transfer(&fields, address + found.length, &found);
    find_stack_effect(&fields, &found);
    /* A call to a pop is how i386 code finds its own address. */
    if (found.transfer == CALLS && found.target == address + found.length &&
        read_uint(&code, 1) >> 3 == 0x0b)
        found = (Instruction){.length = found.length, .amount = -arch->word};
    return found;
}

/* clang's is `ud1 NUMBER(%eax), %eax`. */
int x86_failed_check(const Arch *arch, Reader code)
{
    X86Fields fields;
    bool is_check = x86_read_fields(&code, arch->word == 8, &fields) &&
                    fields.opcode == MAP_0F + 0xb9 && fields.reg == X86_AX &&
                    fields.base == X86_AX && fields.index == NO_REGISTER &&
                    fields.short_address == fields.is_64_bit;
    return is_check ? (int)fields.displacement : -1;
}

bool x86_64_track_constants(const Arch *arch, Reader code, uint64_t address, Constant *registers)
{
    enum { XOR_INTO = 0x31, STORE = 0x89, LOAD = 0x8b, LEA = 0x8d, MOVE_IMMEDIATE = 0xb8 };
    X86Fields fields;
    if (!x86_read_fields(&code, true, &fields) || fields.short_operand || fields.short_address ||
        fields.has_segment || fields.repeat)
        return false;
    unsigned opcode = fields.opcode;
    bool is_wide = fields.rex & REX_W;
    uint64_t from_pc = address + code.position + (uint64_t)fields.displacement;
    if ((opcode & ~7U) == MOVE_IMMEDIATE)
        registers[dwarf_number(&fields, register_in_opcode(&fields))] =
            (Constant){cut((uint64_t)fields.immediate, is_wide ? 8 : 4)};
    else if ((opcode == LEA || opcode == LOAD) && fields.reg != NO_REGISTER)
        registers[dwarf_number(&fields, fields.reg)] =
            fields.absolute ? (Constant){from_pc, opcode == LOAD} : (Constant){0};
    else if (opcode != STORE && opcode != XOR_INTO)
        return false;
    else if (fields.rm != NO_REGISTER)
        registers[dwarf_number(&fields, fields.rm)] =
            opcode == STORE && is_wide ? registers[dwarf_number(&fields, fields.reg)]
                                       : (Constant){0};
    return true;
}

/* Tries each byte as the operand of a lea or a jump, so it errs towards true. */
bool x86_64_refers_to(Reader code, uint64_t distance)
{
    enum { CALL = 0xe8, SHORT_JUMP = 0xeb, SHORT_REACH = 130 };
    for (size_t at = 1; at + 4 <= code.size; at++) {
        uint32_t value;
        memcpy(&value, code.bytes + at, sizeof value);
        if (value == (uint32_t)(distance - at - 4) && code.bytes[at - 1] != CALL)
            return true;
    }
    for (uint64_t at = distance - min_u64(distance, SHORT_REACH);
         at < distance + SHORT_REACH && at + 2 <= code.size; at++) {
        if (code.bytes[at] == SHORT_JUMP &&
            at + 2 + (uint64_t)(int8_t)code.bytes[at + 1] == distance)
            return true;
    }
    return false;
}

Signal x86_fault(uint64_t trap, uint64_t address, uint64_t pc)
{
    enum { DIVIDE = 0, BREAKPOINT = 3, INVALID_OPCODE = 6, PROTECTION = 13, PAGE_FAULT = 14 };
    if (trap == DIVIDE)
        return (Signal){SIGFPE, true, FPE_INTDIV, .address = pc};
    if (trap == BREAKPOINT || trap == PROTECTION)
        return (Signal){trap == BREAKPOINT ? SIGTRAP : SIGSEGV, true, SI_KERNEL};
    if (trap == INVALID_OPCODE)
        return (Signal){SIGILL, true, ILL_ILLOPN, .address = pc};
    return trap == PAGE_FAULT ? (Signal){SIGSEGV, true, FAULT_CODE_UNKNOWN, .address = address}
                              : (Signal){0};
}
