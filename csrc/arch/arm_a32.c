#include "arch/arm_a32.h"

#include "arch/arm_shared.h"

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
