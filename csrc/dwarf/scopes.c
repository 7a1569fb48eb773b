#include "dwarf/scopes.h"

#include <dwarf.h>

enum { NESTING_MAX = 128, LOCALS_MAX = 1 << 16, PARTS_MAX = 256 };

static bool has_ranges(Dwarf_Die *die)
{
    return dwarf_hasattr(die, DW_AT_high_pc) || dwarf_hasattr(die, DW_AT_ranges);
}

/* A location that is no list holds throughout the variable's block. */
static void add_locations(Scopes *scopes, Dwarf_Die *die, uint32_t block)
{
    uint32_t owner = (uint32_t)scopes->locals.count;
    Dwarf_Attribute location;
    Dwarf_Block bytes;
    if (!VEC_PUSH(&scopes->locals, (Local){*die, block}) ||
        !dwarf_attr(die, DW_AT_location, &location))
        return;
    if (location.form == DW_FORM_sec_offset || location.form == DW_FORM_loclistx ||
        location.form == DW_FORM_data4) {
        read_location_list(&scopes->unit, &location, owner, &scopes->ranges);
        return;
    }
    Block *blocks = scopes->blocks.items;
    while (block != blocks[block].function && !has_ranges(&blocks[block].die))
        block = blocks[block].parent;
    Dwarf_Addr base, start, end;
    ptrdiff_t next = 0;
    for (int i = 0; i < PARTS_MAX && dwarf_formblock(&location, &bytes) == 0 &&
                    (next = dwarf_ranges(&blocks[block].die, next, &base, &start, &end)) > 0;
         i++)
        VEC_ADD(&scopes->ranges,
                (LocationRange){start, end, reader_over(bytes.data, bytes.length), owner});
}

static void read_block(Scopes *scopes, uint32_t block, uint64_t address, int depth)
{
    Block outer = scopes->blocks.items[block];
    Dwarf_Die die;
    if (depth > NESTING_MAX || dwarf_child(&outer.die, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        Dwarf_Addr label;
        uint32_t number = (uint32_t)scopes->blocks.count;
        bool is_call = tag == DW_TAG_inlined_subroutine;
        if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) {
            add_locations(scopes, &die, block);
        } else if (tag == DW_TAG_label && dwarf_lowpc(&die, &label) == 0) {
            VEC_ADD(&scopes->labels, label);
        } else if (is_call || tag == DW_TAG_lexical_block ||
                   tag == DW_TAG_GNU_formal_parameter_pack) {
            bool is_active =
                outer.is_active && (has_ranges(&die) ? dwarf_haspc(&die, address) > 0 : !is_call);
            if (VEC_PUSH(&scopes->blocks, (Block){die, block, is_call ? number : outer.function,
                                                  outer.depth + is_call, is_active}))
                read_block(scopes, number, address, depth + 1);
        }
    } while (scopes->locals.count + scopes->blocks.count < LOCALS_MAX &&
             dwarf_siblingof(&die, &die) == 0);
}

void scopes_read(Scopes *scopes, DwarfIndex *index, const Unit *unit, Dwarf_Die function,
                 uint64_t address)
{
    scopes->unit = unit_locations(index, unit);
    single_location(&scopes->unit, &function, DW_AT_frame_base, &scopes->frame_base);
    if (VEC_PUSH(&scopes->blocks, (Block){function, .is_active = true}))
        read_block(scopes, 0, address, 0);
}

void scopes_free(Scopes *scopes)
{
    VEC_FREE(&scopes->blocks);
    VEC_FREE(&scopes->locals);
    VEC_FREE(&scopes->ranges);
    VEC_FREE(&scopes->labels);
}

bool is_shadowed(const Scopes *scopes, const Local *local)
{
    const Block *blocks = scopes->blocks.items, *own = &blocks[local->block];
    const void *function = dwarf_declaration_of(blocks[own->function].die).addr;
    const char *name = dwarf_own_name(&local->die);
    VEC_EACH (other, &scopes->locals) {
        const Block *block = &blocks[other->block];
        if (block->is_active && (other->block > local->block || !own->is_active) &&
            same_text(dwarf_own_name(&other->die), name) &&
            dwarf_declaration_of(blocks[block->function].die).addr == function)
            return true;
    }
    return false;
}

bool is_library_function(Lineage *lineage, Dwarf_Die *function)
{
    const char *symbol = dwarf_linkage_name(function);
    if (symbol && starts_with(symbol, "_Z")) {
        symbol += 2 + strspn(symbol + 2, "ZNVKRO");
        return symbol[0] == 'S' || starts_with(symbol, "9__gnu_cxx");
    }
    AUTO_FREE Text name = {0};
    dwarf_function_name(lineage, function, NULL, &name);
    return starts_with(text_string(&name), "std::") || starts_with(text_string(&name), "__gnu_cxx");
}
