/* Works out the frames at an offset from a build's files, with no cache. */
#pragma once

#include "find/binary.h"

/* Neighbouring offsets mostly share their symbol. Zero it before the first. */
typedef struct {
    const Symbol *symbol;
    const char *name;
    const Symbol *without_twins;
} LastName;

/* Never NULL. `dwarf` is the binary's, or NULL for only its symbols. `*lasting` is false if part of
 * the debug information is missing. Call it within binary_guard. */
const Location *locate_offset(Binary *binary, DwarfIndex *dwarf, uint64_t offset, LastName *last,
                              bool *lasting);

/* A location about which nothing is known. */
const Location *unknown_location(void);
