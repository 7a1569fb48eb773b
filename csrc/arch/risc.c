#include "arch/risc.h"

static uint64_t wrap(const Arch *arch, uint64_t value)
{
    return arch->word == 8 ? value : (uint32_t)value;
}

static bool is_access(const Meaning *meaning)
{
    return meaning->kind == MEANS_LOAD || meaning->kind == MEANS_STORE;
}

static uint32_t written_by(const Meaning *meaning)
{
    return meaning->changed | (meaning->kind == MEANS_STORE ? 0 : meaning->data);
}

static bool is_offset_from(const Sum *sum, unsigned base)
{
    return sum->base == (int)base && sum->index == NO_OPERAND;
}

static uint64_t value_of(const Arch *arch, const Sum *sum, const uint64_t *values)
{
    return wrap(arch,
                (sum->base == NO_OPERAND ? 0 : values[sum->base]) +
                    (sum->index == NO_OPERAND ? 0 : values[sum->index] * (uint64_t)sum->scale) +
                    (uint64_t)sum->displacement);
}

/* For an access relative to sp. */
static void note_fate(const Meaning *meaning, unsigned number, RegisterFate *fate, int64_t *offset)
{
    if (!(meaning->data >> number & 1))
        return;
    bool loads = meaning->kind == MEANS_LOAD;
    *fate = loads ? RESTORED : SAVED;
    *offset = meaning->sum.displacement - (loads ? 0 : meaning->step) +
              __builtin_popcount(meaning->data & ((1U << number) - 1)) * (int64_t)meaning->size;
}

static void find_stack_effect(const Arch *arch, const Meaning *meaning, Instruction *found)
{
    unsigned fp = arch->uses_second_fp ? arch->second_fp : arch->fp;
    const Sum *sum = &meaning->sum;
    bool is_sum = meaning->kind == MEANS_SUM;
    bool from_sp = is_offset_from(sum, arch->sp), from_fp = is_offset_from(sum, fp);
    found->by_second_fp = arch->uses_second_fp;
    if (written_by(meaning) >> arch->sp & 1) {
        found->effect = !is_sum ? SP_LOST : from_sp ? SP_MOVES : from_fp ? SP_FROM_FP : SP_LOST;
        found->amount = found->effect == SP_LOST ? 0 : sum->displacement;
    } else if (is_sum && meaning->data >> fp & 1 && (from_sp || from_fp)) {
        found->effect = from_sp ? FP_FROM_SP : FP_MOVES;
        found->amount = sum->displacement;
    } else if (is_access(meaning) && from_sp) {
        found->amount = meaning->step;
    }
    if (!is_access(meaning) || !from_sp || meaning->size != arch->word)
        return;
    note_fate(meaning, arch->fp, &found->fp, &found->fp_offset);
    if (arch->second_fp)
        note_fate(meaning, arch->second_fp, &found->second_fp, &found->second_fp_offset);
    note_fate(meaning, arch->link, &found->link, &found->link_offset);
    if (found->transfer == RETURNS || arch->link_column)
        note_fate(meaning, arch->link_carrier, &found->link, &found->link_offset);
}

Instruction risc_decode(const Arch *arch, Reader code, uint64_t address)
{
    Meaning meaning = arch->meaning(code, address);
    Instruction found = meaning.flow;
    found.target = wrap(arch, found.target);
    if (!meaning.is_conditional) {
        find_stack_effect(arch, &meaning, &found);
    } else if (found.transfer == JUMPS) {
        found.transfer = BRANCHES;
    } else if (found.transfer != CALLS && found.transfer != BRANCHES) {
        found.transfer = GOES_ON; /* follow the path on which `popeq {r4, pc}` does nothing */
    }
    return found;
}

Accesses risc_accesses(const Arch *arch, Reader code, const Registers *registers)
{
    Meaning meaning = arch->meaning(code, registers ? registers->pc : 0);
    Accesses found = {.is_decoded = code.size && meaning.flow.transfer != UNREADABLE,
                      .is_float = meaning.kind == MEANS_FLOAT};
    found.count = registers && found.is_decoded && is_access(&meaning);
    found.lists_all =
        found.is_decoded && meaning.kind != MEANS_UNKNOWN && found.count == is_access(&meaning);
    if (!found.count)
        return found;
    const Sum *sum = &meaning.sum;
    found.items[0] = (Access){value_of(arch, sum, registers->value),
                              meaning.alignment,
                              .writes = meaning.kind == MEANS_STORE,
                              .reads = meaning.kind == MEANS_LOAD,
                              .by_sp = is_offset_from(sum, arch->sp),
                              .has_base = sum->base != NO_OPERAND && sum->index == NO_OPERAND,
                              .base = (uint8_t)sum->base};
    return found;
}

static void copy_registers(Machine *machine, const Meaning *meaning, uint64_t address)
{
    for (uint32_t left = meaning->data; left; left &= left - 1, address += meaning->size) {
        uint64_t *value = &machine->value[__builtin_ctz(left)];
        if (meaning->kind == MEANS_LOAD)
            *value = machine_load(machine, address, meaning->size);
        else
            machine_store(machine, address, meaning->size, *value);
    }
    if (meaning->step)
        machine->value[meaning->sum.base] += (uint64_t)meaning->step;
}

void risc_emulate(const Arch *arch, Machine *machine, Reader code, const Instruction *instruction)
{
    Meaning meaning = arch->meaning(code, machine->pc);
    Transfer transfer = meaning.flow.transfer;
    uint64_t sum = value_of(arch, &meaning.sum, machine->value);
    machine->pc += meaning.flow.length;
    machine->failed |= meaning.is_conditional || meaning.changed || transfer == BRANCHES ||
                       meaning.kind == MEANS_FLOAT || meaning.kind == MEANS_UNKNOWN;
    if (is_access(&meaning)) {
        copy_registers(machine, &meaning, sum);
        sum = machine->value[arch->link_carrier];
    } else if (meaning.data) {
        uint64_t *target = &machine->value[__builtin_ctz(meaning.data)];
        *target = sum + (meaning.kind == MEANS_HIGH_HALF ? (uint16_t)*target : 0);
    }
    if (transfer == GOES_ON)
        return;
    if (transfer == CALLS)
        machine->value[arch->link] = machine->pc;
    if (instruction->slot)
        sum = machine_load(machine, instruction->slot, arch->word);
    machine->pc = (instruction->target ?: sum) & arch->code_mask;
}

static bool is_constant(const Constant *registers, int number)
{
    return number == NO_OPERAND || (registers[number].value && !registers[number].is_loaded);
}

bool risc_track_constants(const Arch *arch, Reader code, uint64_t address, Constant *registers)
{
    Meaning meaning = arch->meaning(code, address);
    const Sum *sum = &meaning.sum;
    uint64_t values[REGISTER_COUNT];
    for (unsigned i = 0; i < REGISTER_COUNT; i++)
        values[i] = registers[i].value;
    Constant result = {0};
    int target = __builtin_popcount(meaning.data) == 1 ? __builtin_ctz(meaning.data) : NO_OPERAND;
    bool is_known = target != NO_OPERAND && !meaning.is_conditional &&
                    is_constant(registers, sum->base) && is_constant(registers, sum->index);
    if (is_known && meaning.kind == MEANS_SUM)
        result.value = value_of(arch, sum, values);
    else if (is_known && meaning.kind == MEANS_HIGH_HALF && is_constant(registers, target))
        result.value = value_of(arch, sum, values) + (uint16_t)values[target];
    else if (is_known && meaning.kind == MEANS_LOAD && meaning.size == arch->word)
        result = (Constant){value_of(arch, sum, values), true, .is_literal = sum->is_address};
    uint32_t written = written_by(&meaning) | (meaning.step ? register_bit(sum->base) : 0);
    for (; written; written &= written - 1)
        registers[__builtin_ctz(written)] = (Constant){0};
    if (result.value)
        registers[target] = result;
    return meaning.kind != MEANS_UNKNOWN;
}
