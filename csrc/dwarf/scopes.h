/* One function's variables, with the blocks and inlined calls that they belong to.
 * Addresses are as in the file. Use these within attempt_guard. */
#pragma once

#include "dwarf/locations.h"

typedef struct {
    Dwarf_Die die;
    uint32_t parent;
    uint32_t function; /* the block of the function or inlined call that this is part of */
    uint32_t depth;    /* of inlining */
    bool is_active;    /* it has the code at the address of interest */
} Block;

typedef struct {
    Dwarf_Die die;
    uint32_t block;
} Local;

typedef struct {
    UnitLocations unit;
    LocationPiece frame_base;
    VEC(Block) blocks; /* the function itself is the first */
    VEC(Local) locals;
    LocationRanges ranges; /* their owners are locals */
    Addresses labels;
} Scopes;

/* `address` decides which blocks are active. */
void scopes_read(Scopes *scopes, DwarfIndex *index, const Unit *unit, Dwarf_Die function,
                 uint64_t address);
void scopes_free(Scopes *scopes);
/* Whether its name means another variable at that address: one of an inner block, or of another
 * inlined copy of its function. */
bool is_shadowed(const Scopes *scopes, const Local *local);
/* Whether a function belongs to the C++ library. */
bool is_library_function(Lineage *lineage, Dwarf_Die *function);
