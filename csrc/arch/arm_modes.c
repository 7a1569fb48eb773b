#include "arch/arm_modes.h"

#include "arch/arm_shared.h"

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
