#include "cause/accessor_machine.h"

enum { LINK = 30, SP_OR_ZERO = 31 };

static uint64_t data_register(const Machine *machine, unsigned number)
{
    return number == SP_OR_ZERO ? 0 : machine->value[number];
}

static void load_or_store(Machine *machine, bool loads, unsigned number, uint64_t address,
                          size_t size)
{
    if (!loads)
        machine_store(machine, address, size, data_register(machine, number));
    else if (number != SP_OR_ZERO)
        machine->value[number] = machine_load(machine, address, size);
}

/* ldr, str, ldp and stp of general registers, without sign extension. False for any other. */
static bool access_memory(Machine *machine, Reader code, uint32_t bits)
{
    bool is_pair = (bits & 0xfe000000) == 0xa8000000;
    bool is_unscaled = (bits & 0x3fa00000) == 0x38000000;
    Registers registers = {0};
    uint64_t address;
    memcpy(registers.value, machine->value, sizeof registers.value);
    if (!(is_pair || is_unscaled || (bits & 0x3f800000) == 0x39000000) ||
        !aarch64_data_address(code, &registers, &address))
        return false;
    bool loads = bits >> 22 & 1;
    load_or_store(machine, loads, bits & 31, address, is_pair ? 8 : 1U << (bits >> 30));
    if (is_pair)
        load_or_store(machine, loads, bits >> 10 & 31, address + 8, 8);
    if (is_pair && (bits >> 23 & 1))
        machine->value[bits >> 5 & 31] += (uint64_t)sign_extend(bits >> 15 & 0x7f, 7) * 8;
    else if (is_unscaled && (bits >> 10 & 1))
        machine->value[bits >> 5 & 31] += (uint64_t)sign_extend(bits >> 12 & 0x1ff, 9);
    return true;
}

static void transfer(Machine *machine, uint32_t bits, const Instruction *instruction)
{
    uint64_t target = instruction->target, tested = data_register(machine, bits & 31);
    if (instruction->slot)
        target = machine_load(machine, instruction->slot, 8);
    else if (!target) /* retaa and retab name no register */
        target = machine->value[(bits & 0xfffffbff) == 0xd65f0bff ? LINK : bits >> 5 & 31];
    if ((bits & 0x7e000000) == 0x36000000) /* tbz, tbnz */
        tested &= 1ULL << ((bits >> 19 & 31) | bits >> 31 << 5);
    else if (!(bits >> 31))
        tested = (uint32_t)tested;
    machine->failed |= bits >> 24 == 0x54; /* b.cond, as no flags are kept */
    if (instruction->transfer == CALLS)
        machine->value[LINK] = machine->pc;
    if (instruction->transfer != BRANCHES || (tested != 0) == (bits >> 24 & 1))
        machine->pc = target;
}

void step_aarch64(Machine *machine, Reader code, const Instruction *instruction)
{
    uint32_t bits = (uint32_t)read_uint(&(Reader){code.bytes, code.size}, 4);
    uint64_t *target = &machine->value[bits & 31], pc = machine->pc;
    machine->pc += 4;
    if (instruction->transfer != GOES_ON) {
        transfer(machine, bits, instruction);
    } else if ((bits & 0x1f000000) == 0x10000000) { /* adr, adrp */
        uint64_t amount = (uint64_t)sign_extend((bits >> 5 & 0x7ffff) << 2 | (bits >> 29 & 3), 21);
        *target = bits >> 31 ? (pc / DUMP_PAGE + amount) * DUMP_PAGE : pc + amount;
    } else if ((bits & 0xbf800000) == 0x91000000) { /* add, sub */
        uint64_t amount = (uint64_t)(bits >> 10 & 0xfff) << (bits >> 22 & 1) * 12;
        *target = machine->value[bits >> 5 & 31] + (bits >> 30 & 1 ? -amount : amount);
    } else if ((bits & 0xffe0ffe0) == 0xaa0003e0) { /* mov */
        *target = data_register(machine, bits >> 16 & 31);
    } else if ((bits & 0xfffff01f) != 0xd503201f) { /* hints: nop, bti, paciasp and so on */
        machine->failed |= !access_memory(machine, code, bits);
    }
}
