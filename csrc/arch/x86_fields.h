/* Takes an x86 instruction apart, without saying what it does. */
#pragma once

#include "base/reader.h"

/* Instructions number the registers differently from DWARF on x86-64. */
enum { X86_AX = 0, X86_BX = 3, X86_SP = 4, X86_BP = 5, X86_SI = 6, X86_DI = 7, NO_REGISTER = -1 };
enum { REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8 };
/* Arithmetic, as opcodes number it; the last two are added here. */
enum { ADD = 0, OR = 1, AND = 4, SUB = 5, XOR = 6, CMP = 7, TEST = 8, MOVE = 9 };

/* Opcodes are numbered map * 0x100 + byte; those with a VEX or EVEX prefix lie beyond. */
enum { MAP_0F = 0x100, MAP_0F38 = 0x200, MAP_0F3A = 0x300, VECTOR = 0x1000 };

/* An instruction taken apart. */
typedef struct {
    bool is_64_bit, short_operand, short_address, has_segment;
    bool is_evex, short_displacement;
    uint8_t repeat;      /* the prefix 0xf2 or 0xf3, or 0 */
    uint8_t vector_size; /* with a VEX or EVEX prefix */
    unsigned rex, opcode;
    int reg;                /* ModRM's register, or its opcode extension */
    int rm;                 /* its other operand, if that is a register */
    int base, index, scale; /* or the parts of its address */
    bool absolute;
    int64_t displacement, immediate;
} X86Fields;

/* Leaves `code` after the instruction. False if it is invalid. */
bool x86_read_fields(Reader *code, bool is_64_bit, X86Fields *fields);

static inline unsigned dwarf_number(const X86Fields *fields, int number)
{
    static const uint8_t on_x86_64[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    return fields->is_64_bit ? on_x86_64[number] : (unsigned)number;
}

/* For push, pop and mov of an immediate. */
static inline int register_in_opcode(const X86Fields *fields)
{
    return (int)(fields->opcode & 7) + (fields->rex & REX_B ? 8 : 0);
}

/* `next` is where the instruction ends. */
static inline uint64_t operand_address(const X86Fields *fields, const uint64_t *registers,
                                       uint64_t next)
{
    uint64_t address = (uint64_t)fields->displacement;
    if (fields->absolute && fields->is_64_bit)
        address += next;
    if (fields->base != NO_REGISTER)
        address += registers[dwarf_number(fields, fields->base)];
    if (fields->index != NO_REGISTER)
        address += registers[dwarf_number(fields, fields->index)] << fields->scale;
    return fields->is_64_bit ? address : (uint32_t)address;
}

static inline uint64_t cut(uint64_t value, size_t size)
{
    return size == 8 ? value : value & ((1ULL << 8 * size) - 1);
}
