/* The units, functions and scopes of a DwarfIndex. Only this folder uses them directly. */
#pragma once

#include "dwarf/answers.h"
#include "dwarf/checks.h"
#include "dwarf/line_table.h"
#include "dwarf/names.h"
#include "dwarf/split_units.h"

/* An address range, and the index of what it belongs to. */
typedef struct {
    uint64_t start, end;
    uint32_t owner;
    uint32_t enclosing; /* among a function's: the span that it starts in, counted from 1 */
} Span;
typedef VEC(Span) Spans;

typedef struct {
    Dwarf_Die die;
    size_t caller;         /* the function itself is scope 0 */
    const char *name;      /* this and the rest are read when first needed */
    const char *call_file; /* may be NULL */
    uint32_t call_line, first_line;
    bool has_declaration, never_returns;
} Scope;

typedef struct {
    Dwarf_Die die;
    size_t scope;
} CallSite;

typedef struct {
    Dwarf_Die die;
    bool indexed;
    VEC(Scope) scopes;
    Spans spans;
    VEC(CallSite) calls;
} Function;
typedef VEC(Dwarf_Die) Entries;

typedef struct {
    Dwarf_Die die;  /* has the line table */
    Dwarf_Die body; /* has the functions: the same entry, unless the unit is split */
    bool is_skeleton, link_tried, indexed, lines_read;
    LineTable lines;
    VEC(Function) functions; /* those with code */
    Entries definitions;     /* all functions, with code or not */
    Spans spans;
} Unit;

/* Code that the linker dropped or folded into other code, whose address it left at 0. */
typedef struct {
    uint64_t size; /* 0 if that is lost too */
    Dwarf_Off unit;
} Discarded;

typedef struct DwarfIndex {
    ElfFile *file;
    Dwarf *dwarf, *shared;
    bool lacks_shared, linked_by_gold, folds_to_zero;
    uint64_t link_base, first_code;
    VEC(Unit) units;
    Map unit_numbers; /* from 1, by the offset of the unit's entry */
    /* .debug_aranges saves reading each unit's root entry, but may omit units, such as clang's. */
    Dwarf_Aranges *table;
    Spans listed;            /* their owners are rows of the table */
    const Span *last_listed; /* with last_unit, caches the last lookup */
    size_t last_unit;
    Spans spans; /* of all units; built when .debug_aranges has no answer */
    bool surveyed;
    VEC(Discarded) discarded;
    LineSections line_sections;
    UnitTables tables;
    Map names; /* by the address of a mangled name, or of the entry that holds the name */
    Map source_counts, folders; /* for namesakes.c */
    bool sources_counted;
    Strings last_twins; /* for twins.c */
    uint64_t last_twins_key;
    Lineage lineage;
    Arena arena;
} DwarfIndex;

void list_units(DwarfIndex *index);   /* once, when it is opened */
void survey_units(DwarfIndex *index); /* adds every unit, with its spans */
void unit_forget(Unit *unit);         /* frees what was read of it */

/* Of the spans that cover the address and start together, the first; or NULL. */
const Span *span_at(const Spans *sorted, uint64_t address);
const Span *next_copy(const Spans *sorted, const Span *span);

/* These return NULL if there is no such unit. They invalidate earlier Unit pointers. */
Unit *unit_at(DwarfIndex *index, uint64_t offset);
Unit *unit_of_entry(DwarfIndex *index, Dwarf_Off entry);
/* The offsets of the entries of all units that claim the code at `offset`. */
void list_units_at(DwarfIndex *index, uint64_t offset, Addresses *entries);

void link_unit(DwarfIndex *index, Unit *unit, SplitUnitFinder *find, void *context);
void index_unit(DwarfIndex *index, Unit *unit);
LineTable *lines_of(const DwarfIndex *index, Unit *unit);

/* The function is indexed on return. `address` is a file address, not an offset. */
Function *function_at(DwarfIndex *index, Unit *unit, uint64_t address);
bool index_function(const DwarfIndex *index, Function *function);
void function_free(Function *function);
size_t innermost_scope(const Function *function, uint64_t address);
const char *scope_name(DwarfIndex *index, Scope *scope, const char *symbol);

/* The frames from `innermost` out to the function, which is left without a name. `function` and
 * `row` may be NULL. NULL when memory runs out. */
Location *scope_frames(DwarfIndex *index, Unit *unit, Function *function, size_t innermost,
                       const LineRow *row);
/* Where a call's instruction ends, or with `at_start` starts, as an address in the file. */
bool call_site_address(Dwarf_Die *site, uint64_t *address, bool *at_start);
