/* Names of global and static variables, from symbol tables and through the address cache. */
#pragma once

#include "find/binary.h"

typedef struct {
    const char *name; /* demangled; NULL if no variable is there */
    uint64_t start;
} GlobalVariable;

/* The variable that includes `offset`. Uses only the files found so far. */
GlobalVariable variable_at(Binary *binary, uint64_t offset);
