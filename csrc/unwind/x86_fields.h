/* An x86 instruction taken apart. Registers are numbered as in instructions. */
#pragma once

#include "base/reader.h"

enum { X86_AX = 0, X86_SP = 4, X86_BP = 5, X86_SI = 6, X86_DI = 7, NO_REGISTER = -1 };
enum { REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8 };
/* Opcodes are numbered map * 0x100 + byte; those with a VEX or EVEX prefix lie beyond. */
enum { MAP_0F = 0x100, VECTOR = 0x1000 };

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

/* Leaves `code` after the instruction. False if it is none. */
bool x86_read_fields(Reader *code, bool is_64_bit, X86Fields *fields);
/* The address of the memory operand. `next` is where the instruction ends. */
uint64_t x86_operand_address(const X86Fields *fields, const uint64_t *registers, uint64_t next);
