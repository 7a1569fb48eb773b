#include "dwarf/index.h"

#include <dwarf.h>

#include "dwarf/namesakes.h"
#include "dwarf/sections.h"
#include "dwarf/units.h"

static uint64_t first_code_address(const ElfFile *file)
{
    uint64_t first = UINT64_MAX;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_EXECINSTR))
            first = min_u64(first, header.sh_addr);
    }
    return first;
}

/* lld and mold, which name themselves in .comment, leave folded functions at address 0. With other
 * linkers, address 0 means that the code was dropped. */
static bool may_fold_to_zero(const ElfFile *file)
{
    Reader comment = elf_file_content(file, ".comment");
    return !comment.size || memmem(comment.bytes, comment.size, "LLD", 3) ||
           memmem(comment.bytes, comment.size, "mold", 4);
}

static Dwarf *open_names(ElfFile *file, const Addresses *expected)
{
    if (expected)
        inflate_sparingly(file, expected);
    return dwarf_open(file, DWARF_FOR_NAMES);
}

void dwarf_index_open(ElfFile *file, ElfFile *shared, const Addresses *expected,
                      DwarfIndex **opened)
{
    Dwarf *dwarf = open_names(file, expected);
    DwarfIndex *index = *opened = dwarf ? allocated(calloc(1, sizeof *index)) : NULL;
    if (!index) {
        dwarf_end(dwarf);
        return;
    }
    index->file = file;
    index->dwarf = dwarf;
    if (shared && (index->shared = open_names(shared, expected ? &(Addresses){0} : NULL)))
        dwarf_setalt(index->dwarf, index->shared);
    index->lacks_shared = !index->shared && elf_file_shared_link(file, &(BuildId){0});
    index->linked_by_gold = elf_file_section(file, ".note.gnu.gold-version") != NULL;
    index->folds_to_zero = may_fold_to_zero(file);
    index->link_base = file->link_base;
    index->first_code = first_code_address(file);
    index->line_sections = line_sections_of(file, index->first_code);
    index->tables = unit_tables_of(file);
    list_units(index);
}

size_t dwarf_index_size(const DwarfIndex *index)
{
    enum { LIBDW_UNIT_SIZE = 1024 }; /* it keeps a table for each unit that it has passed */
    size_t size = arena_size(&index->arena) + VEC_BYTES(&index->units) + VEC_BYTES(&index->spans) +
                  VEC_BYTES(&index->listed) + index->names.capacity * sizeof(MapSlot) +
                  index->units.count * LIBDW_UNIT_SIZE;
    VEC_EACH (unit, &index->units)
        size += VEC_BYTES(&unit->functions) + VEC_BYTES(&unit->definitions) +
                VEC_BYTES(&unit->spans) + VEC_BYTES(&unit->lines.rows) +
                VEC_BYTES(&unit->lines.sequences) + VEC_BYTES(&unit->lines.files);
    return size;
}

void dwarf_index_close(DwarfIndex *index)
{
    if (!index)
        return;
    VEC_EACH (unit, &index->units)
        unit_forget(unit);
    VEC_FREE(&index->units);
    map_free(&index->unit_numbers);
    VEC_FREE(&index->listed);
    VEC_FREE(&index->spans);
    VEC_FREE(&index->discarded);
    VEC_FREE(&index->last_twins);
    map_free(&index->names);
    map_free(&index->source_counts);
    map_free(&index->folders);
    lineage_free(&index->lineage);
    arena_free(&index->arena);
    dwarf_end(index->dwarf);
    dwarf_end(index->shared);
    free(index);
}

void dwarf_index_link(DwarfIndex *index, uint64_t offset, SplitUnitFinder *find, void *context)
{
    link_unit(index, unit_at(index, offset), find, context);
}

bool dwarf_index_lacks_unit(DwarfIndex *index, uint64_t offset)
{
    const Unit *unit = unit_at(index, offset);
    return unit && unit->is_skeleton && unit->link_tried;
}

bool dwarf_index_frames(DwarfIndex *index, uint64_t offset, const char *symbol, Location **location)
{
    Unit *unit = unit_at(index, offset);
    *location = NULL;
    if (!unit)
        return true;
    uint64_t address = offset + index->link_base;
    Function *function = function_at(index, unit, address);
    size_t scope = function ? innermost_scope(function, address) : 0;
    *location =
        scope_frames(index, unit, function, scope, line_table_row(lines_of(index, unit), address));
    /* If the split unit is missing, the line may belong to an unknown inlined function. */
    if (!*location || !function)
        return *location && !unit->is_skeleton;
    (*location)->frames[(*location)->count - 1].function =
        scope_name(index, function->scopes.items, symbol);
    for (uint32_t i = 0; i < (*location)->count; i++) {
        SourceFrame *frame = &(*location)->frames[i];
        frame->folder =
            distinguishing_folder(index, function->scopes.items[scope].die, frame->file);
        scope = function->scopes.items[scope].caller;
    }
    return !index->lacks_shared;
}

bool dwarf_index_tail_calls(DwarfIndex *index, uint64_t offset, Text *record)
{
    Unit *unit = unit_at(index, offset);
    Function *function = unit ? function_at(index, unit, offset + index->link_base) : NULL;
    if (!function)
        return !unit || !unit->is_skeleton;
    AUTO_VEC VEC(TailCall) calls = {0};
    Dwarf_Die *die = &function->die;
    bool complete =
        dwarf_flag(die, DW_AT_call_all_calls) || dwarf_flag(die, DW_AT_call_all_tail_calls) ||
        dwarf_flag(die, DW_AT_GNU_all_call_sites) || dwarf_flag(die, DW_AT_GNU_all_tail_call_sites);
    VEC_EACH (site, &function->calls) {
        TailCall call;
        if ((dwarf_flag(&site->die, DW_AT_call_tail_call) ||
             dwarf_flag(&site->die, DW_AT_GNU_tail_call)) &&
            call_site_address(&site->die, &call.offset, &call.at_start) &&
            !VEC_PUSH(&calls, (TailCall){call.offset - index->link_base, call.at_start}))
            return false;
    }
    encode_tail_calls(record, complete, calls.items, calls.count);
    return true;
}
