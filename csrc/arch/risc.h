/* For load-store processors. A decoder only says what an instruction means, and the members of Arch
 * that need instructions are derived from that here. */
#pragma once

#include "arch/arch.h"
#include "arch/operands.h"

typedef enum {
    MEANS_OTHER, /* it touches no memory, and writes only the `changed` registers */
    MEANS_SUM,   /* the one `data` register becomes the sum */
    MEANS_HIGH_HALF,
    MEANS_LOAD, /* the `data` registers, lowest first, from the address that the sum gives */
    MEANS_STORE,
    MEANS_FLOAT,
    MEANS_UNKNOWN, /* it may touch any memory */
} MeaningKind;

typedef struct Meaning {
    MeaningKind kind;
    uint32_t data, changed; /* a bit for each register */
    Sum sum;                /* for an indirect transfer that loads nothing, its destination */
    uint8_t size;           /* of each register in memory */
    uint8_t alignment;      /* that the access requires, or 0 */
    int64_t step;           /* added to the base register after the access */
    bool is_conditional;
    Instruction flow; /* its length and transfer */
} Meaning;

static inline uint32_t field(uint32_t bits, unsigned low, unsigned width)
{
    return bits >> low & ((1U << width) - 1);
}

static inline int64_t signed_field(uint32_t bits, unsigned low, unsigned width)
{
    return sign_extend(field(bits, low, width), width);
}

static inline Sum indexed_sum(unsigned base, unsigned index, int64_t scale)
{
    return (Sum){(int8_t)base, (int8_t)index, .scale = scale};
}

static inline Meaning means_change(uint32_t registers)
{
    return (Meaning){MEANS_OTHER, .changed = registers};
}

static inline Meaning means_sum(unsigned target, Sum sum)
{
    return (Meaning){MEANS_SUM, 1U << target, .sum = sum};
}

static inline Meaning means_access(bool loads, uint32_t data, Sum address, unsigned size)
{
    return (Meaning){loads ? MEANS_LOAD : MEANS_STORE, data, .sum = address, .size = (uint8_t)size};
}

/* An access that is no plain copy, such as a load that extends the sign. */
static inline Meaning means_odd_access(bool loads, uint32_t changed, Sum address)
{
    return (Meaning){loads ? MEANS_LOAD : MEANS_STORE, .changed = changed, .sum = address};
}

static inline Meaning means_transfer(Transfer transfer, uint64_t target)
{
    return (Meaning){.sum = sum_of(NO_OPERAND, 0),
                     .flow = {.transfer = transfer, .target = target}};
}

static inline Meaning means_indirect(Transfer transfer, unsigned through)
{
    return (Meaning){.sum = sum_of((int)through, 0), .flow.transfer = transfer};
}

Instruction risc_decode(const Arch *arch, Reader code, uint64_t address);
Accesses risc_accesses(const Arch *arch, Reader code, const Registers *registers);
/* Follows code without conditions, which is all that an accessor such as what() needs. */
void risc_emulate(const Arch *arch, Machine *machine, Reader code, const Instruction *instruction);
bool risc_track_constants(const Arch *arch, Reader code, uint64_t address, Constant *registers);

#define RISC_DECODER(reader)                                                                       \
    .meaning = (reader), .decode = risc_decode, .accesses = risc_accesses,                         \
    .emulate = risc_emulate, .track_constants = risc_track_constants
