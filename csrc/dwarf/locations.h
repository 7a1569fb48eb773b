/* Where a variable is kept. libdw reads location lists only from sections that it had when it was
 * opened, and inflating them would slow every report down. So they are read here.
 * Addresses are as in the file. */
#pragma once

#include "dwarf/units.h"

/* What a unit's locations refer to. */
typedef struct {
    DwarfIndex *index;
    Dwarf_Die skeleton, body;
    bool is_split, is_loaded;
    unsigned version;
    Reader addresses; /* from the unit's first */
    Reader lists;     /* once loaded */
    size_t entries_read;
} UnitLocations;

UnitLocations unit_locations(DwarfIndex *index, const Unit *unit);

typedef struct {
    uint64_t start, end;
    Reader expression;
    uint32_t owner;
} LocationRange;
typedef VEC(LocationRange) LocationRanges;

/* Appends a list's entries. The first call inflates the section. */
void read_location_list(UnitLocations *unit, Dwarf_Attribute *list, uint32_t owner,
                        LocationRanges *ranges);

typedef enum {
    BASE_NONE,  /* this piece is optimised out */
    BASE_OTHER, /* it is computed in a way that is not followed */
    BASE_REGISTER,
    BASE_ENTRY_REGISTER, /* its value when the function was entered */
    BASE_FRAME,          /* DW_AT_frame_base */
    BASE_CFA,
    BASE_ADDRESS,
} LocationBase;

/* base + offset, or with `loads` the word there plus `addend`, is the address of a part of the
 * variable, or with `is_value` that part itself. */
typedef struct {
    uint64_t start, size; /* within the variable; the size is 0 for all of it */
    LocationBase base;
    uint64_t number; /* of the register */
    uint64_t offset, addend;
    bool loads, is_value;
} LocationPiece;

/* Start with a zeroed piece. False at the end. */
bool next_piece(const UnitLocations *unit, Reader *expression, LocationPiece *piece);
/* The first piece of an attribute that is no list. */
bool single_location(const UnitLocations *unit, Dwarf_Die *die, unsigned name,
                     LocationPiece *piece);
