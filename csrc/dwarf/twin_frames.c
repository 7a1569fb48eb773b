#include "dwarf/twin_frames.h"

#include <dwarf.h>

enum { JUMP_SIZE_MAX = 6 };
static const uint64_t FAR = UINT32_MAX;

Claim claim_on(const DwarfIndex *index, Dwarf_Die *function, uint64_t address)
{
    Claim claim = NO_RANGE;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(function, at, &base, &start, &end)) > 0;) {
        if (start < index->first_code)
            claim = DISCARDED;
        else if (start <= address && address < end)
            return COVERS;
    }
    return claim;
}

/* Whether both have inlined calls of the same sizes and nesting. If so, the address ranges of one
 * also apply to the other. */
static bool same_shape(const Function *a, const Function *b)
{
    bool same = a->scopes.count == b->scopes.count;
    for (size_t i = 1; same && i < a->scopes.count; i++) {
        Scope *one = &a->scopes.items[i], *other = &b->scopes.items[i];
        same = one->caller == other->caller && dwarf_number(&one->die, DW_AT_high_pc, 0) ==
                                                   dwarf_number(&other->die, DW_AT_high_pc, 0);
    }
    return same;
}

/* Where a function is declared in the source. With LTO, another unit than `unit` holds that. */
static SourceFrame start_of(DwarfIndex *index, Dwarf_Off unit, Dwarf_Die function)
{
    Dwarf_Die line = dwarf_holder_of(function, DW_AT_decl_line);
    Dwarf_Die file = dwarf_holder_of(function, DW_AT_decl_file), root;
    SourceFrame start = {.line = (uint32_t)dwarf_number(&line, DW_AT_decl_line, 0)};
    Unit *owner = unit_of_entry(index, unit);
    if (owner && file.cu != owner->body.cu) {
        bool is_near =
            dwarf_cu_getdwarf(file.cu) == index->dwarf && dwarf_diecu(&file, &root, NULL, NULL);
        owner = is_near ? unit_of_entry(index, dwarf_dieoffset(&root)) : NULL;
    }
    if (owner)
        start.file =
            line_table_path(lines_of(index, owner),
                            dwarf_number(&file, DW_AT_decl_file, UINT64_MAX), &index->arena);
    return start;
}

/* How many lines after the start of a function a row is. */
static uint64_t distance(DwarfIndex *index, Dwarf_Off unit, Dwarf_Die function, const LineRow *row)
{
    SourceFrame start = start_of(index, unit, function);
    const char *file =
        line_table_path(lines_of(index, unit_of_entry(index, unit)), row->file, &index->arena);
    bool same_file = !start.file || same_text(start.file, file);
    return same_file && row->line >= start.line ? row->line - start.line : FAR;
}

/* Folded functions each have a line sequence here, with no link to the function. For a function
 * declared at line 40, take the sequence that starts at line 41, not 12 or 90. Instances of one
 * template start alike, so ties go to the row nearest to the inlined function's declaration. */
static const LineRow *own_row(DwarfIndex *index, Dwarf_Off unit, const Function *twin, size_t scope,
                              uint64_t address)
{
    LineTable lines = *lines_of(index, unit_of_entry(index, unit)); /* the unit may move */
    const LineRow *best = NULL;
    uint64_t least = UINT64_MAX;
    for (const LineSequence *sequence = NULL;
         (sequence = line_table_sequence(&lines, address, sequence));) {
        const LineRow *row = line_sequence_row(&lines, sequence, address);
        uint64_t score = row ? distance(index, unit, twin->die, &sequence->opening) * FAR +
                                   distance(index, unit, twin->scopes.items[scope].die, row)
                             : UINT64_MAX;
        if (score < least) {
            least = score;
            best = row;
        }
    }
    return best;
}

/* The scope whose function is declared nearest before the row's line. False if there is none, or if
 * that function is inlined twice. */
static bool scope_of_row(DwarfIndex *index, Dwarf_Off unit, const Function *twin,
                         const LineRow *row, size_t *scope)
{
    uint64_t least = FAR;
    bool is_unique = false;
    for (size_t i = 0; i < twin->scopes.count; i++) {
        uint64_t lines = distance(index, unit, twin->scopes.items[i].die, row);
        if (lines <= least) {
            is_unique = lines < least;
            least = lines;
            *scope = i;
        }
    }
    return is_unique;
}

Location *twin_frames(DwarfIndex *index, Unit *unit, Function *twin, const Function *kept,
                      uint64_t address)
{
    Dwarf_Off entry = dwarf_dieoffset(&unit->die);
    Claim claim = claim_on(index, &twin->die, address);
    bool covers = claim == COVERS;
    bool has_scope = covers || same_shape(twin, kept) || twin->scopes.count == 1;
    size_t scope =
        has_scope && twin->scopes.count > 1 ? innermost_scope(covers ? twin : kept, address) : 0;
    const LineRow *row = claim != NO_RANGE ? own_row(index, entry, twin, scope, address) : NULL;
    if (row && (has_scope || scope_of_row(index, entry, twin, row, &scope)))
        return scope_frames(index, unit_of_entry(index, entry), twin, scope, row);
    Location *location = location_create(1, &index->arena);
    if (location)
        location->frames[0].file = start_of(index, entry, twin->die).file;
    return location;
}

static CallSite *call_at(Function *function, uint64_t address)
{
    CallSite *nearest = NULL;
    uint64_t least = JUMP_SIZE_MAX;
    VEC_EACH (site, &function->calls) {
        uint64_t found;
        bool at_start;
        if (!call_site_address(&site->die, &found, &at_start))
            continue;
        if (!at_start && found == address + 1)
            return site;
        if (at_start && address - found < least) {
            least = address - found;
            nearest = site;
        }
    }
    return nearest;
}

bool twin_callee(const DwarfIndex *index, Function *twin, Function *kept, uint64_t address,
                 Dwarf_Die *callee)
{
    Claim claim = claim_on(index, &twin->die, address);
    bool covers = claim == COVERS;
    CallSite *site = call_at(covers ? twin : kept, address);
    if (site && !covers) {
        /* The folded function's call sites have no addresses, so match them to the kept one's by
         * position. That is safe only if both have each call in the same inlined scope. */
        bool in_step = claim == DISCARDED && twin->calls.count == kept->calls.count;
        for (size_t i = 0; in_step && kept->calls.count > 1 && i < kept->calls.count; i++)
            in_step = twin->calls.items[i].scope == kept->calls.items[i].scope;
        site = in_step ? &twin->calls.items[site - kept->calls.items] : NULL;
    }
    return site && (dwarf_follow(&site->die, DW_AT_call_origin, callee) ||
                    dwarf_follow(&site->die, DW_AT_abstract_origin, callee));
}
