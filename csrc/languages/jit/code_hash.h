/* An identity for generated code that has no name. */
#pragma once

#include "process/process.h"

/* A hash of the instructions at `pc`, without the addresses in them. NULL if there are none. */
const char *hash_code_at(Process *process, uint64_t pc, Arena *arena);
