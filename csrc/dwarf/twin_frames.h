/* The lines, inlined calls and call sites of a function `twin` that was folded into `kept`. Both
 * must be indexed, and may be the same. Addresses are file addresses, not offsets. */
#pragma once

#include "dwarf/units.h"

/* What a function's own ranges say about an address, from weakest evidence to strongest. */
typedef enum { NO_RANGE, DISCARDED, COVERS } Claim;

Claim claim_on(const DwarfIndex *index, Dwarf_Die *function, uint64_t address);

/* Like scope_frames. If the line is unknown, the result has only the function's file. */
Location *twin_frames(DwarfIndex *index, Unit *unit, Function *twin, const Function *kept,
                      uint64_t address);

/* The function that the call at `address` names. False for an indirect or undescribed call. */
bool twin_callee(const DwarfIndex *index, Function *twin, Function *kept, uint64_t address,
                 Dwarf_Die *callee);
