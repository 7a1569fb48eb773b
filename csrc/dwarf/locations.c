#include "dwarf/locations.h"

#include <dwarf.h>

#include "dwarf/sections.h"

enum { WORD = 8, RANGES_MAX = 1 << 18, LIST_HEADER_SIZE = 12, BOUNDS_MAX = 32 };

UnitLocations unit_locations(DwarfIndex *index, const Unit *unit)
{
    UnitLocations locations = {index, unit->die, unit->body, unit->die.addr != unit->body.addr};
    Dwarf_Half version = 0;
    dwarf_cu_info(unit->die.cu, &version, NULL, NULL, NULL, NULL, NULL, NULL);
    locations.version = version;
    locations.addresses =
        reader_from(elf_file_content(index->file, ".debug_addr"),
                    dwarf_number(&locations.skeleton,
                                 version < 5 ? DW_AT_GNU_addr_base : DW_AT_addr_base, UINT64_MAX));
    return locations;
}

static uint64_t indexed_address(const UnitLocations *unit, Reader *from)
{
    Reader table = unit->addresses;
    uint64_t address = read_uint_at(&table, read_leb128(from, false) * WORD, WORD);
    from->failed |= table.failed;
    return address;
}

static Reader load_lists(UnitLocations *unit)
{
    if (!unit->is_split)
        inflate_sections(unit->index->file, DWARF_FOR_LOCATIONS);
    return debug_section(dwarf_getelf(dwarf_cu_getdwarf(unit->body.cu)),
                         unit->version < 5 ? "loc" : "loclists");
}

/* libdw would check these forms against a section that it does not have. */
static uint64_t list_offset(UnitLocations *unit, Dwarf_Attribute *list)
{
    Dwarf_Attribute number = {DW_AT_const_value,
                              list->form == DW_FORM_loclistx ? DW_FORM_udata : DW_FORM_data4,
                              list->valp, list->cu};
    Dwarf_Word value;
    if (dwarf_formudata(&number, &value) != 0)
        return UINT64_MAX;
    if (list->form != DW_FORM_loclistx)
        return value;
    uint64_t base = LIST_HEADER_SIZE;
    if (!unit->is_split && dwarf_attr(&unit->body, DW_AT_loclists_base, &number))
        base = number.form == DW_FORM_sec_offset ? list_offset(unit, &number) : UINT64_MAX;
    Reader offsets = reader_from(unit->lists, base);
    reader_seek(&offsets, value * 4);
    sparse_need_next(&offsets, 4);
    uint64_t offset = read_uint(&offsets, 4);
    return offsets.failed ? UINT64_MAX : base + offset;
}

/* Reads an entry up to its expression, and returns its kind. */
static unsigned read_bounds(const UnitLocations *unit, Reader *list, uint64_t *base, Range *range)
{
    bool is_old = unit->version < 5;
    if (is_old && !unit->is_split) {
        uint64_t start = read_uint(list, WORD), end = read_uint(list, WORD);
        *base = start == UINT64_MAX ? end : *base;
        *range = (Range){*base + start, *base + end};
        return start == UINT64_MAX ? DW_LLE_base_address
               : start || end      ? DW_LLE_offset_pair
                                   : DW_LLE_end_of_list;
    }
    unsigned kind = (unsigned)read_uint(list, 1);
    switch (kind) {
    case DW_LLE_base_addressx:
    case DW_LLE_base_address:
        *base = kind == DW_LLE_base_address ? read_uint(list, WORD) : indexed_address(unit, list);
        return DW_LLE_base_address;
    case DW_LLE_startx_endx:
        range->start = indexed_address(unit, list);
        range->end = indexed_address(unit, list);
        return kind;
    case DW_LLE_startx_length:
        range->start = indexed_address(unit, list);
        range->end = range->start + (is_old ? read_uint(list, 4) : read_leb128(list, false));
        return kind;
    case DW_LLE_offset_pair:
        range->start = *base + read_leb128(list, false);
        range->end = *base + read_leb128(list, false);
        return kind;
    case DW_LLE_start_end:
    case DW_LLE_start_length:
        range->start = read_uint(list, WORD);
        range->end = kind == DW_LLE_start_end ? read_uint(list, WORD)
                                              : range->start + read_leb128(list, false);
        return kind;
    default:
        return DW_LLE_end_of_list;
    }
}

void read_location_list(UnitLocations *unit, Dwarf_Attribute *list, uint32_t owner,
                        LocationRanges *ranges)
{
    if (!unit->is_loaded)
        unit->lists = load_lists(unit);
    unit->is_loaded = true;
    Dwarf_Addr base = 0;
    dwarf_lowpc(&unit->skeleton, &base);
    Reader entries = reader_from(unit->lists, list_offset(unit, list));
    for (; unit->entries_read < RANGES_MAX; unit->entries_read++) {
        Range range = {0};
        sparse_need_next(&entries, BOUNDS_MAX);
        unsigned kind = read_bounds(unit, &entries, &base, &range);
        if (kind == DW_LLE_end_of_list || entries.failed)
            return;
        if (kind == DW_LLE_base_address)
            continue;
        uint64_t size = unit->version < 5 ? read_uint(&entries, 2) : read_leb128(&entries, false);
        sparse_need_next(&entries, size);
        const uint8_t *expression = read_bytes(&entries, size);
        if (expression && range.start < range.end)
            VEC_ADD(ranges,
                    (LocationRange){range.start, range.end, reader_over(expression, size), owner});
    }
}

static bool read_register(unsigned atom, Reader *expression, LocationPiece *piece)
{
    piece->is_value = (atom >= DW_OP_reg0 && atom <= DW_OP_reg31) || atom == DW_OP_regx;
    if (atom == DW_OP_regx || atom == DW_OP_bregx)
        piece->number = read_leb128(expression, false);
    else if (atom >= DW_OP_reg0 && atom <= DW_OP_breg31)
        piece->number = (atom - DW_OP_reg0) % 32;
    else
        return false;
    piece->offset = piece->is_value ? 0 : read_leb128(expression, true);
    return true;
}

static LocationBase read_base(const UnitLocations *unit, unsigned atom, Reader *expression,
                              LocationPiece *piece)
{
    switch (atom) {
    case DW_OP_fbreg:
        piece->offset = read_leb128(expression, true);
        return BASE_FRAME;
    case DW_OP_call_frame_cfa:
        return BASE_CFA;
    case DW_OP_addr:
        piece->offset = read_uint(expression, WORD);
        return BASE_ADDRESS;
    case DW_OP_addrx:
    case DW_OP_GNU_addr_index:
        piece->offset = indexed_address(unit, expression);
        return BASE_ADDRESS;
    case DW_OP_entry_value:
    case DW_OP_GNU_entry_value:
        if (read_leb128(expression, false) != 1)
            return BASE_OTHER;
        piece->number = read_uint(expression, 1) - DW_OP_reg0;
        return BASE_ENTRY_REGISTER;
    default:
        return read_register(atom, expression, piece) ? BASE_REGISTER : BASE_OTHER;
    }
}

/* Adds `DW_OP_lit8; DW_OP_minus` or its like. */
static bool add_constant(unsigned atom, Reader *expression, uint64_t *sum)
{
    uint64_t constant = atom - DW_OP_lit0;
    if (atom == DW_OP_constu || atom == DW_OP_plus_uconst)
        constant = read_leb128(expression, false);
    else if (atom == DW_OP_consts)
        constant = read_leb128(expression, true);
    else if (atom == DW_OP_const1u)
        constant = read_uint(expression, 1);
    else if (constant > 31)
        return false;
    uint64_t operation = atom == DW_OP_plus_uconst ? DW_OP_plus : read_uint(expression, 1);
    *sum += operation == DW_OP_minus ? -constant : constant;
    return operation == DW_OP_plus || operation == DW_OP_minus;
}

bool next_piece(const UnitLocations *unit, Reader *expression, LocationPiece *piece)
{
    if (expression->failed || !reader_left(expression))
        return false;
    *piece = (LocationPiece){.start = piece->start + piece->size};
    while (reader_left(expression) && !expression->failed) {
        unsigned atom = (unsigned)read_uint(expression, 1);
        if (atom == DW_OP_piece) {
            piece->size = read_leb128(expression, false);
            break;
        }
        if (piece->base == BASE_NONE)
            expression->failed |=
                (piece->base = read_base(unit, atom, expression, piece)) == BASE_OTHER;
        else if (atom == DW_OP_stack_value)
            piece->is_value = true;
        else if (atom == DW_OP_deref && !piece->loads)
            piece->loads = true;
        else
            expression->failed |=
                !add_constant(atom, expression, piece->loads ? &piece->addend : &piece->offset);
    }
    if (expression->failed) /* this piece, and all that follow it */
        *piece = (LocationPiece){piece->start, .base = BASE_OTHER};
    return true;
}

bool single_location(const UnitLocations *unit, Dwarf_Die *die, unsigned name, LocationPiece *piece)
{
    Dwarf_Attribute attribute;
    Dwarf_Block block;
    *piece = (LocationPiece){0};
    if (!dwarf_attr(die, name, &attribute) || dwarf_formblock(&attribute, &block) != 0)
        return false;
    Reader expression = reader_over(block.data, block.length);
    return next_piece(unit, &expression, piece);
}
