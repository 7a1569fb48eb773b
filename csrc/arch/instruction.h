/* What a processor's decoder says about one instruction. */
#pragma once

#include "base/reader.h"

enum { INSTRUCTION_WINDOW = 16 };

/* A fixed sequence of instructions. */
typedef struct {
    const char *bytes;
    uint8_t size;
} FixedCode;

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
    FP_MOVES,   /* fp += amount */
    SP_LOST,    /* alloca, or alignment */
} StackEffect;

typedef enum { KEPT, SAVED, RESTORED } RegisterFate;

/* For unwinding: where control goes next, and what happens to the stack and frame pointers. */
typedef struct {
    uint8_t length;
    Transfer transfer;
    uint64_t target;     /* of a direct transfer, else 0 */
    uint64_t slot;       /* of one through a fixed address, such as a GOT entry, else 0 */
    bool is_through_got; /* a PLT stub's jump, where a register points to the module's GOT */
    bool is_through_toc; /* the same, where it points to the TOC */
    int32_t got_offset;
    StackEffect effect;
    int64_t amount;
    bool by_second_fp; /* the effect is about that frame pointer */
    RegisterFate fp, second_fp, link;
    /* Where they are saved, from the new sp; or where they are restored from, from the old one. */
    int64_t fp_offset, second_fp_offset, link_offset;
} Instruction;

typedef struct {
    uint64_t address;
    uint8_t alignment; /* that the instruction requires, or 0 */
    bool writes;       /* for certain */
    bool by_sp;        /* at a fixed distance from the stack pointer */
    bool near_sp;
    bool has_base;
    uint8_t base; /* the register that the address is a fixed distance from */
    bool reads;   /* and does not write, for certain */
} Access;

/* What an instruction could have faulted on. */
typedef struct {
    bool is_decoded;
    bool lists_all; /* it touches no memory beyond `items` */
    uint8_t count;
    Access items[2];
    bool halts;      /* hlt, which musl and glibc run as a last resort */
    bool privileged; /* only the kernel may run it */
    bool divides;    /* integers */
    bool is_float;   /* or vector */
} Accesses;

/* A register's content, as far as the code alone shows it. */
typedef struct {
    uint64_t value;  /* 0 if unknown */
    bool is_loaded;  /* the register holds the word at `value` */
    bool is_literal; /* and that is a constant among the code */
} Constant;
