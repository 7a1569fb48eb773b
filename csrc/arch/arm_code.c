#include "arch/arm_code.h"

enum { SP = ARM_SP, LR = ARM_LR, PC = ARM_PC, ALWAYS = 14, BX_PC = 0x4778 };

/* What both instruction sets share. */

static uint32_t rotate_right(uint32_t value, unsigned count)
{
    return value >> count | value << (-count & 31);
}

static Meaning access_of(bool loads, bool is_signed, unsigned data, Sum address, unsigned size)
{
    return is_signed ? means_odd_access(true, 1U << data, address)
                     : means_access(loads, 1U << data, address, size);
}

/* `[base, offset]`, `[base, offset]!` or `[base], offset`, where the sum has the offset. */
static Meaning indexed(Meaning access, bool adds_first, bool writes_back)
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

static Meaning multiple(bool loads, uint32_t registers, unsigned base, bool ascends,
                        bool writes_back)
{
    int64_t size = 4 * (int64_t)__builtin_popcount(registers);
    Meaning access = means_access(loads, registers, sum_of((int)base, ascends ? 0 : -size), 4);
    access.step = !writes_back ? 0 : ascends ? size : -size;
    access.alignment = 4;
    return access;
}

static Meaning exclusive(bool loads, uint32_t changed, unsigned base, int64_t offset, unsigned size)
{
    Meaning access = means_odd_access(loads, changed, sum_of((int)base, offset));
    access.alignment = (uint8_t)size;
    return access;
}

/* Floating point and the system registers. */
static Meaning coprocessor(uint32_t bits)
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
static Meaning vector_access(uint32_t bits)
{
    unsigned base = field(bits, 16, 4);
    return means_odd_access(field(bits, 21, 1), field(bits, 0, 4) == PC ? 0 : 1U << base,
                            sum_of((int)base, 0));
}

/* Replaces the pc as an operand by its value, and takes a write to it for a transfer. */
static Meaning resolve_pc(Meaning meaning, uint64_t pc, unsigned length)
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

static Meaning branch_and_exchange(bool calls, unsigned through)
{
    return means_indirect(calls ? CALLS : through == LR ? RETURNS : JUMPS, through);
}

/* ARM. */

static uint32_t arm_immediate(uint32_t bits)
{
    return rotate_right(field(bits, 0, 8), field(bits, 8, 4) * 2);
}

static Meaning arm_arithmetic(uint32_t bits)
{
    enum { SUB = 2, ADD = 4, TST = 8, CMN = 11, MOV = 13, MVN = 15 };
    unsigned operation = field(bits, 21, 4), to = field(bits, 12, 4), from = field(bits, 16, 4);
    bool is_immediate = field(bits, 25, 1), shifts_left = !field(bits, 4, 3);
    int64_t sign = operation == SUB ? -1 : 1, constant = arm_immediate(bits);
    if (operation >= TST && operation <= CMN)
        return means_change(0);
    if (is_immediate && (operation == MOV || operation == MVN))
        return means_sum(to, sum_of(NO_OPERAND, operation == MOV ? constant : ~constant));
    if (operation == MOV && !field(bits, 4, 8))
        return means_sum(to, sum_of((int)field(bits, 0, 4), 0));
    if ((operation != ADD && operation != SUB) || !(is_immediate || shifts_left))
        return means_change(1U << to);
    return means_sum(to, is_immediate ? sum_of((int)from, sign * constant)
                                      : indexed_sum(from, field(bits, 0, 4),
                                                    sign * ((int64_t)1 << field(bits, 7, 5))));
}

/* Multiplications, and the accesses of halfwords, signed bytes, pairs and exclusive ones. */
static Meaning arm_extra_access(uint32_t bits)
{
    unsigned base = field(bits, 16, 4), data = field(bits, 12, 4), sort = field(bits, 5, 2);
    bool loads = field(bits, 20, 1), adds_first = field(bits, 24, 1);
    if (!sort && !adds_first)
        return means_change(1U << base | (field(bits, 23, 1) ? 1U << data : 0));
    if (!sort)
        return exclusive(loads, data == PC ? 0 : 3U << data & 0x1fff, base, 0,
                         (unsigned[]){4, 8, 1, 2}[field(bits, 21, 2)]);
    int64_t sign = field(bits, 23, 1) ? 1 : -1;
    Sum sum = field(bits, 22, 1)
                  ? sum_of((int)base, sign * (field(bits, 8, 4) << 4 | field(bits, 0, 4)))
                  : indexed_sum(base, field(bits, 0, 4), sign);
    Meaning access = sort > 1 && !loads ? means_access(sort == 2, 3U << data, sum, 4)
                                        : access_of(loads, sort > 1, data, sum, 2);
    return indexed(access, adds_first, !adds_first || field(bits, 21, 1));
}

static Meaning arm_access(uint32_t bits)
{
    unsigned base = field(bits, 16, 4);
    int64_t sign = field(bits, 23, 1) ? 1 : -1;
    bool by_register = field(bits, 25, 1), adds_first = field(bits, 24, 1);
    if (by_register && field(bits, 5, 2)) /* an index that is shifted right */
        return (Meaning){MEANS_UNKNOWN};
    Sum sum = by_register
                  ? indexed_sum(base, field(bits, 0, 4), sign * ((int64_t)1 << field(bits, 7, 5)))
                  : sum_of((int)base, sign * field(bits, 0, 12));
    return indexed(
        means_access(field(bits, 20, 1), 1U << field(bits, 12, 4), sum, field(bits, 22, 1) ? 1 : 4),
        adds_first, !adds_first || field(bits, 21, 1));
}

static Meaning arm_multiple(uint32_t bits)
{
    bool ascends = field(bits, 23, 1);
    Meaning access = multiple(field(bits, 20, 1), field(bits, 0, 16), field(bits, 16, 4), ascends,
                              field(bits, 21, 1));
    access.sum.displacement += field(bits, 24, 1) == ascends ? 4 : 0; /* ldmib, ldmda */
    return access;
}

static Meaning arm_conditional(uint32_t bits, uint64_t pc)
{
    /* A register field that is unused has all its bits set. */
    uint32_t either =
        (1U << field(bits, 12, 4) | 1U << field(bits, 16, 4)) & ~(1U << PC | 1U << SP);
    if ((bits & 0x0fffffd0) == 0x012fff10)
        return branch_and_exchange(field(bits, 5, 1), field(bits, 0, 4));
    if ((bits & 0xfff000f0) == 0xe7f000f0 || (bits & 0xfff000f0) == 0xe1200070) /* udf, bkpt */
        return means_transfer(TRAPS, 0);
    if ((bits & 0x0fb00000) == 0x03000000) { /* movw, movt */
        int64_t half = field(bits, 16, 4) << 12 | field(bits, 0, 12);
        Meaning move =
            means_sum(field(bits, 12, 4), sum_of(NO_OPERAND, half << field(bits, 22, 1) * 16));
        move.kind = field(bits, 22, 1) ? MEANS_HIGH_HALF : MEANS_SUM;
        return move;
    }
    if ((bits & 0x0e000090) == 0x00000090)
        return arm_extra_access(bits);
    if ((bits & 0x0fff0000) == 0x03200000) /* nop and other hints */
        return means_change(0);
    if ((bits & 0x0d900000) == 0x01000000 || (bits & 0x0e000010) == 0x06000010)
        return means_change(either); /* clz, uxtb, sdiv and so on */
    switch (field(bits, 25, 3)) {
    case 0:
    case 1:
        return arm_arithmetic(bits);
    case 2:
    case 3:
        return arm_access(bits);
    case 4:
        return arm_multiple(bits);
    case 5:
        return means_transfer(field(bits, 24, 1) ? CALLS : JUMPS,
                              pc + (uint64_t)signed_field(bits, 0, 24) * 4);
    default:
        return field(bits, 24, 4) == 15 ? means_change(1) /* svc */ : coprocessor(bits);
    }
}

static Meaning arm_unconditional(uint32_t bits, uint64_t pc)
{
    if (field(bits, 25, 3) == 5) /* blx */
        return means_transfer(CALLS, pc + (uint64_t)signed_field(bits, 0, 24) * 4 +
                                         field(bits, 24, 1) * 2);
    if ((bits & 0xff100000) == 0xf4000000)
        return vector_access(bits);
    return field(bits, 26, 2) == 1 ? means_change(0) /* pld, dmb */ : (Meaning){MEANS_FLOAT};
}

/* add ip, pc, #a; add ip, ip, #b (once or twice); ldr pc, [ip, #c]! Returns the slot, or 0. */
static uint64_t arm_plt_slot(uint32_t bits, Reader rest, uint64_t pc)
{
    if ((bits & 0xfffff000) != 0xe28fc000)
        return 0;
    do {
        pc += arm_immediate(bits);
        bits = (uint32_t)read_uint(&rest, 4);
    } while ((bits & 0xfffff000) == 0xe28cc000);
    return (bits & 0xfffff000) == 0xe5bcf000 ? (uint32_t)(pc + field(bits, 0, 12)) : 0;
}

Meaning arm_meaning(Reader code, uint64_t address)
{
    enum { MOV_LR_PC = 0x01a0e00f };
    uint32_t bits = (uint32_t)read_uint(&code, 4), condition = bits >> 28;
    uint64_t pc = address + 8, slot = arm_plt_slot(bits, code, pc);
    if (code.failed || address % 4)
        return resolve_pc(means_transfer(UNDECODABLE, 0), pc, 4);
    if (bits == (0x46c0U << 16 | BX_PC) || bits == (0xe7fdU << 16 | BX_PC))
        return resolve_pc(means_change(0), pc, 4); /* the Thumb entry of a PLT stub */
    Meaning meaning = slot                 ? means_transfer(JUMPS, 0)
                      : condition > ALWAYS ? arm_unconditional(bits, pc)
                                           : arm_conditional(bits, pc);
    meaning.flow.slot = slot;
    meaning.is_conditional = condition < ALWAYS;
    /* Before ARMv5 an indirect call is `mov lr, pc` and a jump. */
    uint32_t next = (uint32_t)read_uint(&code, 4);
    if (field(bits, 0, 28) == MOV_LR_PC &&
        resolve_pc(arm_conditional(next, pc + 4), pc + 4, 4).flow.transfer == JUMPS)
        return resolve_pc(means_transfer(CALLS, 0), pc, 8);
    return resolve_pc(meaning, pc, 4);
}

/* Thumb. */

static bool is_wide(uint32_t first)
{
    return first >= 0xe800;
}

static Meaning thumb_high_registers(uint32_t bits)
{
    unsigned to = field(bits, 7, 1) << 3 | field(bits, 0, 3), from = field(bits, 3, 4);
    switch (field(bits, 8, 2)) {
    case 0:
        return means_sum(to, indexed_sum(to, from, 1));
    case 1: /* cmp */
        return means_change(0);
    case 2:
        return means_sum(to, sum_of((int)from, 0));
    default:
        return branch_and_exchange(field(bits, 7, 1), from);
    }
}

/* `it` makes up to four instructions conditional. If the last is a transfer, as in `it eq; popeq
 * {pc}`, the flow may also go on after it, so the block counts as one that a branch skips. */
static Meaning thumb_if_then(uint32_t bits, Reader rest, uint64_t address)
{
    Meaning last = {0};
    address += 2;
    for (int left = 4 - __builtin_ctz(field(bits, 0, 4)); left > 0; left--) {
        Reader next = reader_over(rest.bytes + rest.position, reader_left(&rest));
        uint32_t first = (uint32_t)read_uint(&rest, 2);
        last = left == 1 && first >> 8 != 0xbf ? thumb_meaning(next, address) : last;
        read_bytes(&rest, is_wide(first) ? 2 : 0);
        address += is_wide(first) ? 4 : 2;
    }
    bool leaves = last.flow.transfer != GOES_ON && last.flow.transfer != CALLS;
    return leaves ? means_transfer(BRANCHES, address) : means_change(0xffffU & ~(7U << SP));
}

static Meaning thumb_miscellaneous(uint32_t bits, Reader rest, uint64_t pc)
{
    uint32_t listed = field(bits, 0, 8), extra = field(bits, 8, 1);
    if (bits >> 8 == 0xb0)
        return means_sum(SP, sum_of(SP, (int64_t)field(bits, 0, 7) * (field(bits, 7, 1) ? -4 : 4)));
    if ((bits & 0xf500) == 0xb100) /* cbz, cbnz */
        return means_transfer(BRANCHES, pc + (field(bits, 9, 1) << 6 | field(bits, 3, 5) << 1));
    if (bits >> 9 == 0x5a)
        return multiple(false, listed | extra << LR, SP, false, true);
    if (bits >> 9 == 0x5e)
        return multiple(true, listed | extra << PC, SP, true, true);
    if (bits >> 8 == 0xbe)
        return means_transfer(TRAPS, 0);
    if (bits >> 8 == 0xbf)
        return field(bits, 0, 4) ? thumb_if_then(bits, rest, pc - 4) : means_change(0);
    return means_change(1U << field(bits, 0, 3));
}

static Meaning thumb_arithmetic(uint32_t bits)
{
    unsigned to = field(bits, 0, 3), from = field(bits, 3, 3), third = field(bits, 6, 3);
    unsigned operation = field(bits, 11, 3), own = field(bits, 8, 3);
    int64_t sign = field(bits, 9, 1) ? -1 : 1, constant = field(bits, 0, 8);
    switch (operation) {
    case 3:
        return means_sum(to, field(bits, 10, 1) ? sum_of((int)from, sign * third)
                                                : indexed_sum(from, third, sign));
    case 4:
        return means_sum(own, sum_of(NO_OPERAND, constant));
    case 5: /* cmp */
        return means_change(0);
    case 6:
    case 7:
        return means_sum(own, sum_of((int)own, operation == 6 ? constant : -constant));
    default:
        return bits >> 6 ? means_change(1U << to) : means_sum(to, sum_of((int)from, 0));
    }
}

static Meaning thumb_narrow(uint32_t bits, Reader rest, uint64_t pc)
{
    static const uint8_t sizes[] = {4, 2, 1, 1, 4, 2, 1, 2};
    unsigned low = field(bits, 0, 3), base = field(bits, 3, 3), high = field(bits, 8, 3);
    unsigned sort = field(bits, 9, 3), top = bits >> 12;
    int64_t words = field(bits, 0, 8) * 4, size = top == 6 ? 4 : top - 6;
    bool loads = field(bits, 11, 1);
    switch (top) {
    case 4:
        return loads                ? means_access(true, 1U << high, sum_of(PC, words), 4)
               : field(bits, 10, 1) ? thumb_high_registers(bits)
                                    : means_change(1U << low);
    case 5:
        return access_of(sort > 2, sort % 4 == 3, low, indexed_sum(base, field(bits, 6, 3), 1),
                         sizes[sort]);
    case 6:
    case 7:
    case 8:
        return means_access(loads, 1U << low, sum_of((int)base, field(bits, 6, 5) * size),
                            (unsigned)size);
    case 9:
        return means_access(loads, 1U << high, sum_of(SP, words), 4);
    case 10:
        return means_sum(high, loads ? sum_of(SP, words) : sum_of(PC, words - (int64_t)(pc % 4)));
    case 11:
        return thumb_miscellaneous(bits, rest, pc);
    case 12:
        return multiple(loads, field(bits, 0, 8), high, true, !(loads && bits >> high & 1));
    case 13:
        return bits >> 8 == 0xdf ? means_change(1) /* svc */
               : bits >> 8 == 0xde
                   ? means_transfer(TRAPS, 0)
                   : means_transfer(BRANCHES, pc + (uint64_t)signed_field(bits, 0, 8) * 2);
    case 14:
        return means_transfer(JUMPS, pc + (uint64_t)signed_field(bits, 0, 11) * 2);
    default:
        return thumb_arithmetic(bits);
    }
}

static Meaning thumb_branch(uint32_t bits, uint64_t pc)
{
    uint32_t sign = field(bits, 26, 1), j1 = field(bits, 13, 1), j2 = field(bits, 11, 1);
    uint32_t low = field(bits, 0, 11) << 1;
    bool links = field(bits, 14, 1), stays = field(bits, 12, 1);
    if (links || stays) {
        uint32_t offset =
            sign << 24 | (j1 == sign) << 23 | (j2 == sign) << 22 | field(bits, 16, 10) << 12 | low;
        return means_transfer(links ? CALLS : JUMPS,
                              (stays ? pc : pc & ~(uint64_t)3) + (uint64_t)sign_extend(offset, 25));
    }
    if (field(bits, 23, 3) != 7) {
        uint32_t offset = sign << 20 | j2 << 19 | j1 << 18 | field(bits, 16, 6) << 12 | low;
        return means_transfer(BRANCHES, pc + (uint64_t)sign_extend(offset, 21));
    }
    if ((bits & 0xfff0f000) == 0xf7f0a000)
        return means_transfer(TRAPS, 0);
    return means_change(field(bits, 21, 6) == 0x1f ? 1U << field(bits, 8, 4) : 0); /* mrs */
}

static int64_t thumb_immediate(uint32_t packed)
{
    static const uint32_t patterns[] = {1, 0x00010001, 0x01000100, 0x01010101};
    return packed >> 10 ? rotate_right(0x80 | field(packed, 0, 7), packed >> 7)
                        : field(packed, 0, 8) * patterns[packed >> 8];
}

/* With an immediate, or with a shifted register. */
static Meaning thumb_wide_arithmetic(uint32_t bits, uint64_t pc)
{
    enum { ORR = 2, ADD = 8, SUB = 13, ADDW = 0, MOVW = 2, SUBW = 5, MOVT = 6 };
    unsigned operation = field(bits, 21, 4), to = field(bits, 8, 4), from = field(bits, 16, 4);
    uint32_t packed = field(bits, 26, 1) << 11 | field(bits, 12, 3) << 8 | field(bits, 0, 8);
    unsigned shift = field(bits, 12, 3) << 2 | field(bits, 6, 2);
    bool is_immediate = field(bits, 28, 1);
    if (to == PC) /* cmp, tst */
        return means_change(0);
    if (is_immediate && field(bits, 25, 1)) {
        int64_t half = from << 12 | packed;
        Meaning high = {MEANS_HIGH_HALF, 1U << to, .sum = sum_of(NO_OPERAND, half << 16)};
        int64_t offset = (operation == ADDW ? 1 : -1) * (int64_t)packed;
        if (operation == ADDW || operation == SUBW)
            return means_sum(to, sum_of((int)from, offset - (from == PC ? (int64_t)(pc % 4) : 0)));
        return operation == MOVW   ? means_sum(to, sum_of(NO_OPERAND, half))
               : operation == MOVT ? high
                                   : means_change(1U << to);
    }
    int64_t sign = operation == SUB ? -1 : 1;
    bool adds = operation == ADD || operation == SUB, moves = operation == ORR && from == PC;
    if (is_immediate && (adds || moves))
        return means_sum(to, sum_of(adds ? (int)from : NO_OPERAND, sign * thumb_immediate(packed)));
    if (is_immediate || field(bits, 4, 2) || !(adds || (moves && !shift)))
        return means_change(1U << to);
    return means_sum(to, adds ? indexed_sum(from, field(bits, 0, 4), sign * ((int64_t)1 << shift))
                              : sum_of((int)field(bits, 0, 4), 0));
}

static Meaning thumb_wide_access(uint32_t bits)
{
    unsigned base = field(bits, 16, 4), data = field(bits, 12, 4), size = 1U << field(bits, 21, 2);
    bool loads = field(bits, 20, 1), is_signed = field(bits, 24, 1), adds = field(bits, 23, 1);
    if (is_signed && !loads)
        return vector_access(bits);
    if (size > 4)
        return means_transfer(UNDECODABLE, 0);
    if (data == PC && size < 4) /* pld */
        return means_change(0);
    Sum sum = adds || base == PC ? sum_of((int)base, (int64_t)field(bits, 0, 12) * (adds ? 1 : -1))
              : field(bits, 11, 1)
                  ? sum_of((int)base, (int64_t)field(bits, 0, 8) * (field(bits, 9, 1) ? 1 : -1))
                  : indexed_sum(base, field(bits, 0, 4), 1 << field(bits, 4, 2));
    Meaning access = access_of(loads, is_signed, data, sum, size);
    return adds || base == PC || !field(bits, 11, 1)
               ? access
               : indexed(access, field(bits, 10, 1), field(bits, 8, 1));
}

/* ldrd, strd, the exclusive accesses and the jumps by a table. */
static Meaning thumb_pair(uint32_t bits)
{
    unsigned base = field(bits, 16, 4), first = field(bits, 12, 4), second = field(bits, 8, 4);
    bool loads = field(bits, 20, 1), adds = field(bits, 23, 1);
    uint32_t both = (1U << first | 1U << second) & ~(1U << PC);
    int64_t offset = field(bits, 0, 8) * 4;
    if (field(bits, 24, 1) || field(bits, 21, 1)) {
        Sum sum = sum_of((int)base, adds ? offset : -offset);
        return indexed(first < second ? means_access(loads, both, sum, 4)
                                      : means_odd_access(loads, loads ? both : 0, sum),
                       field(bits, 24, 1), field(bits, 21, 1));
    }
    if (!adds)
        return exclusive(loads, both, base, offset, 4);
    return !field(bits, 5, 3) ? means_transfer(JUMPS, 0)
                              : exclusive(loads, (both | 1U << field(bits, 0, 4)) & ~(1U << PC),
                                          base, 0, 1U << field(bits, 4, 2));
}

static Meaning thumb_wide(uint32_t bits, uint64_t pc)
{
    if ((bits & 0xfe400000) == 0xe8000000)
        return multiple(field(bits, 20, 1), field(bits, 0, 16), field(bits, 16, 4),
                        field(bits, 23, 1), field(bits, 21, 1));
    if (bits >> 25 == 0x74)
        return thumb_pair(bits);
    if ((bits & 0xf8008000) == 0xf0008000)
        return thumb_branch(bits, pc);
    if (bits >> 25 == 0x75 || bits >> 27 == 0x1e)
        return thumb_wide_arithmetic(bits, pc);
    if (bits >> 25 == 0x7c)
        return thumb_wide_access(bits);
    if (field(bits, 26, 2) == 3)
        return coprocessor(bits);
    /* Shifts by a register, multiplications and divisions. */
    return means_change((1U << field(bits, 8, 4) | 1U << field(bits, 12, 4)) & ~(1U << PC));
}

Meaning thumb_meaning(Reader code, uint64_t address)
{
    uint32_t first = (uint32_t)read_uint(&code, 2);
    uint32_t second = is_wide(first) ? (uint32_t)read_uint(&code, 2) : 0;
    uint64_t pc = address + 4;
    if (first == BX_PC) /* ARM code follows, in the next word */
        return resolve_pc(means_change(0), pc, 4);
    Meaning meaning = code.failed      ? means_transfer(UNDECODABLE, 0)
                      : is_wide(first) ? thumb_wide(first << 16 | second, pc)
                                       : thumb_narrow(first, code, pc);
    return resolve_pc(meaning, pc, is_wide(first) ? 4 : 2);
}

/* Telling them apart. */

/* Positive for ARM. Five of six ARM instructions start with the condition "always", 0xe. */
static int evidence_for_arm(uint32_t word)
{
    unsigned top = word >> 24;
    if (word >> 16 == 0 || word >> 16 == 0xffff || word == 0xd4d4d4d4) /* literals, lld's padding */
        return 0;
    if (top == 0xe1 || top == 0xe2 || top == 0xe3 || top == 0xe5 || (word & 0xffff) == BX_PC)
        return 4;
    if ((word & 0xe800f800) == 0xe800f000) /* Thumb's bl and blx */
        return top == 0xeb ? 0 : -3;
    if (word >> 16 == 0xe92d || word >> 16 == 0xe8bd || top >> 4 != ALWAYS) /* pushes, pops */
        return top >> 4 == ALWAYS ? 0 : (top & 0xe) == 0xa && word >> 8 << 16 == 0 ? 2 : -2;
    return 1;
}

/* The evidence that reaches `position` from one side. It is capped, because the instruction set
 * changes only between functions, and what lies beyond such a change must not count. */
static int evidence_from(Reader code, size_t start, size_t position, int step)
{
    enum { CAP = 9 };
    int sum = 0;
    for (size_t at = start; at != position; at += (size_t)step) {
        sum += evidence_for_arm((uint32_t)read_uint_at(&code, at, 4));
        sum = sum > CAP ? CAP : sum < -CAP ? -CAP : sum;
    }
    return sum;
}

bool looks_like_thumb(Reader code, size_t position)
{
    return evidence_from(code, 0, position, 4) +
               evidence_from(code, code.size / 4 * 4 - 4, position, -4) +
               evidence_for_arm((uint32_t)read_uint_at(&code, position, 4)) <=
           0;
}
