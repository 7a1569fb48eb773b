/* What an instruction could have faulted on. */
#pragma once

#include "process/process.h"

typedef struct {
    uint64_t address;
    uint8_t alignment; /* that the instruction insists on, or 0 */
    bool writes;       /* for certain */
    bool by_sp;        /* at a fixed distance from the stack pointer */
    bool near_sp;
} Access;

typedef struct {
    bool is_decoded;
    bool lists_all; /* it touches no memory beyond `items` */
    uint8_t count;
    Access items[2];
    bool halts;      /* hlt, with which musl and glibc give up */
    bool privileged; /* only the kernel may run it */
    bool divides;    /* integers */
    bool is_float;   /* or vector */
} Accesses;

/* `registers` is NULL if they are not known. */
Accesses x86_accesses(Reader code, bool is_64_bit, const Registers *registers);
Accesses aarch64_accesses(Reader code, const Registers *registers);
/* Those of the instruction at the pc. */
Accesses accesses_at(Process *process, const Registers *registers);
