#include "arch/arm_thumb.h"

#include "arch/arm_shared.h"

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
