/* What an instruction does to the general registers and to memory, from Capstone's operands.
 * Registers have their DWARF numbers. Use a Disassembler only within attempt_guard. */
#pragma once

#include "arch/registers.h"
#include "base/reader.h"

enum { NO_OPERAND = -1 };

typedef enum { WHOLE_INDEX, SIGNED_32_BIT_INDEX, UNSIGNED_32_BIT_INDEX } IndexWidth;

/* base + index * scale + displacement */
typedef struct {
    int8_t base, index; /* or NO_OPERAND */
    uint8_t index_width;
    uint8_t is_address; /* the displacement was relative to the pc, which has been added */
    int64_t scale, displacement;
} Sum;

typedef enum {
    DOES_OTHER,
    DOES_NOTHING, /* padding */
    DOES_COMPUTE, /* data[0] = sum */
    DOES_LOAD,    /* data[0], and then data[1], from the memory at the sum */
    DOES_STORE,
} Effect;

typedef struct {
    Effect effect;
    int8_t data[2]; /* or NO_OPERAND */
    Sum sum;        /* for a call or jump through a register, that register */
    bool accesses;  /* the memory at the sum */
    bool writes;
    bool is_signed; /* a load that extends the sign */
    bool is_narrow; /* a sum of fewer bits than an address has */
    uint8_t size;   /* of the access, or of each half of a pair */
    bool is_pair;
    bool repeats;     /* it advances its registers as it goes, as `rep stos` does */
    int64_t step;     /* added to the base register afterwards */
    uint32_t changed; /* a bit for each register that it may write */
} Operation;

struct cs_insn;

/* One processor's part. */
typedef struct OperandReader {
    int architecture, mode, syntax; /* Capstone's numbers */
    void (*read)(const struct cs_insn *instruction, Operation *operation);
    uint32_t results; /* the registers that a call may return a value in */
    uint32_t (*changed_by_unknown)(Reader code); /* may be NULL */
} OperandReader;

extern const OperandReader X86_64_OPERANDS, AARCH64_OPERANDS;

typedef struct Disassembler Disassembler;

/* Loads Capstone from `library`, which takes 1 ms for its 77,000 relocations: that is why the
 * engine does not link it. NULL, with the attempt failed, if it cannot. */
Disassembler *disassembler_open(const char *library, const OperandReader *reader);
void disassembler_close(Disassembler *disassembler);
/* An instruction that Capstone does not know may change every register, unless the reader knows
 * better. */
Operation disassemble(Disassembler *disassembler, Reader code, uint64_t address);

static inline Sum sum_of(int base, int64_t displacement)
{
    return (Sum){(int8_t)base, NO_OPERAND, .displacement = displacement};
}

static inline uint32_t register_bit(int number)
{
    return number < 0 ? 0 : 1U << number;
}

/* The index register's value, as the instruction reads it. False if it is not known. */
bool sum_index(const Sum *sum, const Registers *registers, int64_t *index);
/* `bias` turns an address in the file into one in the process. */
bool sum_value(const Sum *sum, const Registers *registers, uint64_t bias, uint64_t *value);
