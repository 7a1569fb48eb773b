#include "dwarf/definitions.h"

#include <dwarf.h>

enum { NESTING_MAX = 16, SEARCHED_BYTES_MAX = 16 << 20 };

typedef struct Search {
    bool (*matches)(const struct Search *search, Dwarf_Die *die);
    bool enters_classes;
    DwarfIndex *index;
    const UnitLocations *unit; /* NULL outside the unit that asks */
    uint64_t address;
    const char *name, *qualified_name;
    Dwarf_Die found;
} Search;

static bool is_class(int tag)
{
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type;
}

static bool search_in(Search *search, Dwarf_Die *parent, int depth)
{
    Dwarf_Die die;
    if (depth > NESTING_MAX || dwarf_child(parent, &die) != 0)
        return false;
    do {
        int tag = dwarf_tag(&die);
        if (search->matches(search, &die)) {
            search->found = die;
            return true;
        }
        bool enters = tag == DW_TAG_namespace ? !same_text(dwarf_own_name(&die), "std")
                                              : search->enters_classes && is_class(tag);
        if (enters && search_in(search, &die, depth + 1))
            return true;
    } while (dwarf_siblingof(&die, &die) == 0);
    return false;
}

static bool search_units(Search *search, Dwarf *dwarf)
{
    Dwarf_Die root;
    for (Dwarf_CU *unit = NULL; dwarf &&
                                dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &root, NULL) == 0 &&
                                root.addr && dwarf_dieoffset(&root) < SEARCHED_BYTES_MAX;) {
        dwarf_need_unit(&root);
        if (search_in(search, &root, 0))
            return true;
    }
    return false;
}

static bool search_everywhere(Search *search)
{
    return search_units(search, search->index->dwarf) ||
           search_units(search, search->index->shared);
}

/* A static variable is known by its address alone: other units may use its name. */
static bool is_wanted_global(const Search *search, Dwarf_Die *die)
{
    if (dwarf_tag(die) != DW_TAG_variable)
        return false;
    LocationPiece piece;
    if (search->address &&
        single_location(search->unit ?: &(UnitLocations){0}, die, DW_AT_location, &piece) &&
        piece.base == BASE_ADDRESS)
        return piece.offset == search->address && !piece.is_value && !piece.size;
    Dwarf_Die holder = dwarf_holder_of(*die, DW_AT_external);
    return dwarf_flag(&holder, DW_AT_external) &&
           same_text(dwarf_linkage_name(die) ?: dwarf_own_name(die), search->name);
}

bool find_global(const UnitLocations *unit, uint64_t address, const char *symbol, Dwarf_Die *found)
{
    Search search = {is_wanted_global, false, unit->index, unit, address, symbol};
    Dwarf_Die root = unit->body;
    bool is_found = search_in(&search, &root, 0);
    search.unit = NULL;
    is_found = is_found || search_everywhere(&search);
    *found = search.found;
    return is_found;
}

static bool is_wanted_class(const Search *search, Dwarf_Die *die)
{
    if (!is_class(dwarf_tag(die)) || !dwarf_hasattr(die, DW_AT_byte_size) ||
        !same_text(dwarf_own_name(die), search->name))
        return false;
    AUTO_FREE Text name = {0};
    dwarf_function_name(&search->index->lineage, die, NULL, &name);
    return same_text(name.bytes, search->qualified_name);
}

bool find_class(DwarfIndex *index, Dwarf_Die *type)
{
    AUTO_FREE Text name = {0};
    Dwarf_Die root;
    dwarf_function_name(&index->lineage, type, NULL, &name);
    /* In C, two units may give one tag different members. */
    if (!name.size || starts_with(name.bytes, "std::") || strstr(name.bytes, "(anonymous") ||
        !dwarf_diecu(type, &root, NULL, NULL) || dwarf_unit_is_c(&root))
        return false;
    const char *own = dwarf_own_name(type);
    Search search = {is_wanted_class, own && strlen(own) < name.size, index, .name = own,
                     .qualified_name = name.bytes};
    if (!search_everywhere(&search))
        return false;
    *type = search.found;
    return true;
}
