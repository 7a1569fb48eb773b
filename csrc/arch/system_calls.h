/* The names of system calls, in every ABI that a process can use. */
#pragma once

#include "arch/arch.h"

typedef struct {
    char *name;      /* NULL if unknown; the caller frees it */
    const char *abi; /* NULL for the processor's own */
    int number;      /* within that ABI */
} NamedCall;

/* The kernel's AUDIT_ARCH_ number for the processor's own ABI. */
uint32_t own_abi(const Arch *arch);
NamedCall name_system_call(const Arch *arch, uint32_t abi, int number);
