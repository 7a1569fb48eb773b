/* The lines, inlined calls and call sites of a function whose code is that of another, `kept`.
 * Both must be indexed, and may be the same. Addresses are as in the file. */
#pragma once

#include "dwarf/units.h"

/* How well a function's own ranges say that it has the code at an address. */
typedef enum { NO_RANGE, DISCARDED, COVERS } Claim;

Claim claim_on(const DwarfIndex *index, Dwarf_Die *function, uint64_t address);

/* As scope_frames. Where its line cannot be told, there is just the function's file. */
Location *twin_frames(DwarfIndex *index, Unit *unit, Function *twin, const Function *kept,
                      uint64_t address);

/* The function that the call at `address` names. False for an indirect or undescribed call. */
bool twin_callee(const DwarfIndex *index, Function *twin, Function *kept, uint64_t address,
                 Dwarf_Die *callee);
