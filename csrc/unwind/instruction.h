/* As much of a machine instruction as unwinding needs: its length, where control goes next, and
 * what it does to the stack and frame pointers. */
#pragma once

#include "process/process.h"

typedef enum {
    GOES_ON,
    CALLS,
    JUMPS,
    BRANCHES,
    RETURNS,
    TRAPS,
    UNDECODABLE,
    UNREADABLE,
} Transfer;

typedef enum {
    SP_MOVES,   /* sp += amount, which is mostly 0 */
    SP_FROM_FP, /* sp = fp + amount */
    FP_FROM_SP, /* fp = sp + amount */
    SP_LOST,    /* alloca, or alignment */
} StackEffect;

typedef enum { KEPT, SAVED, RESTORED } RegisterFate;

typedef struct {
    uint8_t length;
    Transfer transfer;
    uint64_t target; /* of a direct transfer, else 0 */
    uint64_t slot;   /* of one through a fixed address, such as a GOT entry, else 0 */
    StackEffect effect;
    int64_t amount;
    RegisterFate fp, link;
    int64_t fp_offset, link_offset; /* where they are saved, from the new sp */
} Instruction;

enum { INSTRUCTION_WINDOW = 16 };

Instruction decode_x86(Reader code, uint64_t address, bool is_64_bit);
Instruction decode_aarch64(Reader code, uint64_t address);
Instruction instruction_at(Process *process, uint64_t address);

/* The address that an ordinary load or store uses. */
bool aarch64_data_address(Reader code, const Registers *registers, uint64_t *address);

/* The call or jump that ends at `end`. Its transfer is UNDECODABLE if there is none. */
Instruction transfer_before(Process *process, uint64_t end, Transfer wanted);
