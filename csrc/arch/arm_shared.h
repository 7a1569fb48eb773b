/* What the decoders of ARM and Thumb code have in common. */
#pragma once

#include "arch/risc.h"

enum { THUMB_FP = 7, FP = 11, SP = 13, LR, PC };
enum { ALWAYS = 14, BX_PC = 0x4778 };

static inline uint32_t rotate_right(uint32_t value, unsigned count)
{
    return value >> count | value << (-count & 31);
}

static inline Meaning access_of(bool loads, bool is_signed, unsigned data, Sum address,
                                unsigned size)
{
    return is_signed ? means_odd_access(true, 1U << data, address)
                     : means_access(loads, 1U << data, address, size);
}

/* `[base, offset]`, `[base, offset]!` or `[base], offset`, where the sum has the offset. */
static inline Meaning indexed(Meaning access, bool adds_first, bool writes_back)
{
    Sum *sum = &access.sum;
    if (writes_back && sum->index != NO_OPERAND)
        access.changed |= register_bit(sum->base);
    else if (writes_back)
        access.step = sum->displacement;
    if (!adds_first)
        *sum = sum_of(sum->base, 0);
    return access;
}

static inline Meaning multiple(bool loads, uint32_t registers, unsigned base, bool ascends,
                               bool writes_back)
{
    int64_t size = 4 * (int64_t)__builtin_popcount(registers);
    Meaning access = means_access(loads, registers, sum_of((int)base, ascends ? 0 : -size), 4);
    access.step = !writes_back ? 0 : ascends ? size : -size;
    access.alignment = 4;
    return access;
}

static inline Meaning exclusive(bool loads, uint32_t changed, unsigned base, int64_t offset,
                                unsigned size)
{
    Meaning access = means_odd_access(loads, changed, sum_of((int)base, offset));
    access.alignment = (uint8_t)size;
    return access;
}

/* Floating point and the system registers. */
static inline Meaning coprocessor(uint32_t bits)
{
    bool loads = field(bits, 20, 1);
    unsigned base = field(bits, 16, 4), data = field(bits, 12, 4);
    if (field(bits, 25, 1)) {
        bool moves_out = loads && !field(bits, 24, 1) && field(bits, 4, 1) && data != PC;
        return (Meaning){MEANS_FLOAT, .changed = moves_out ? 1U << data : 0};
    }
    if (field(bits, 21, 4) == 2) /* to or from a pair of registers */
        return means_change(loads ? 1U << base | 1U << data : 0);
    int64_t offset = (int64_t)field(bits, 0, 8) * (field(bits, 23, 1) ? 4 : -4);
    Meaning access = means_odd_access(loads, 0, sum_of((int)base, offset));
    access.alignment = 4;
    return indexed(access, field(bits, 24, 1), field(bits, 21, 1));
}

/* vld1, vst1 and their relatives. */
static inline Meaning vector_access(uint32_t bits)
{
    unsigned base = field(bits, 16, 4);
    return means_odd_access(field(bits, 21, 1), field(bits, 0, 4) == PC ? 0 : 1U << base,
                            sum_of((int)base, 0));
}

/* Replaces the pc as an operand by its value, and takes a write to it for a transfer. */
static inline Meaning resolve_pc(Meaning meaning, uint64_t pc, unsigned length)
{
    Sum *sum = &meaning.sum;
    bool is_access = meaning.kind == MEANS_LOAD || meaning.kind == MEANS_STORE;
    if (sum->index == PC && sum->scale == 1)
        *sum = (Sum){sum->base, NO_OPERAND, .displacement = (int64_t)pc};
    if (sum->base == PC) {
        bool is_literal = sum->index == NO_OPERAND && is_access;
        sum->displacement += (int64_t)(is_literal ? pc & ~(uint64_t)3 : pc);
        sum->is_address = is_literal;
        sum->base = NO_OPERAND;
        meaning.step = 0;
    }
    if ((meaning.changed | (meaning.kind == MEANS_STORE ? 0 : meaning.data)) >> PC & 1) {
        bool returns =
            sum->index == NO_OPERAND && (is_access ? sum->base == SP || (meaning.data >> SP & 1)
                                                   : meaning.kind == MEANS_SUM && sum->base == LR);
        meaning.flow.transfer = returns ? RETURNS : JUMPS;
    }
    meaning.flow.length = (uint8_t)length;
    return meaning;
}

static inline Meaning branch_and_exchange(bool calls, unsigned through)
{
    return means_indirect(calls ? CALLS : through == LR ? RETURNS : JUMPS, through);
}
