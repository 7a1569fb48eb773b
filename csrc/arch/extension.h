/* The optional instruction set that an instruction belongs to. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What a dump records of its machine. Each is 0 if unknown. */
typedef struct {
    uint64_t hwcap, hwcap2; /* from the auxiliary vector */
    uint64_t xcr0;          /* x86: the sets of registers that the kernel has enabled */
} Features;

typedef struct {
    const char *name; /* NULL for an instruction of the base set, or of none that is known */
    bool is_missing;  /* for certain */
} Extension;
