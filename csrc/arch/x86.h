/* What x86-64 and i386 share, above all their decoder. arch.h describes the callbacks. */
#pragma once

#include "arch/arch.h"

/* x86 cannot be decoded backwards. Longer forms come first, as they match less often by chance. */
#define X86_TRANSFER_LENGTHS                                                                       \
    {                                                                                              \
        5, 6, 7, 2, 3, 4                                                                           \
    }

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
int x86_failed_check(const Arch *arch, Reader code);
Instruction x86_decode(const Arch *arch, Reader code, uint64_t address);
Accesses x86_accesses(const Arch *arch, Reader code, const Registers *registers);
void x86_emulate(const Arch *arch, Machine *machine, Reader code, const Instruction *instruction);
bool x86_64_track_constants(const Arch *arch, Reader code, uint64_t address, Constant *registers);
/* The general registers that an instruction unknown to Capstone may write; all, if in doubt. */
uint32_t x86_64_changed_by_unknown(Reader code);
bool x86_64_refers_to(Reader code, uint64_t distance);
Signal x86_fault(uint64_t trap, uint64_t address, uint64_t pc);
