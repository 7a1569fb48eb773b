#include "find/locate.h"

#include "dwarf/twins.h"
#include "elf/demangle.h"

const Location *unknown_location(void)
{
    static const union {
        Location location;
        char room[sizeof(Location) + sizeof(SourceFrame)];
    } unknown = {.location = {.count = 1}};
    return &unknown.location;
}

static const char *name_of(Binary *binary, const Symbol *symbol, LastName *last)
{
    if (symbol != last->symbol) {
        AUTO_FREE Text name = {0};
        demangle(symbol->name, &name);
        *last = (LastName){symbol, arena_strdup(&binary->arena, name.bytes)};
    }
    return last->name;
}

const Location *locate_offset(Binary *binary, DwarfIndex *dwarf, uint64_t offset, LastName *last,
                              bool *lasting)
{
    const Symbol *symbol = binary_function_at(binary, offset);
    Location *location = NULL;
    *lasting = dwarf && dwarf_index_frames(dwarf, offset, symbol ? symbol->name : NULL, &location);
    if (symbol && !location)
        location = location_create(1, &binary->arena);
    if (symbol && location && !location->frames[location->count - 1].function) {
        location->frames[location->count - 1].function = name_of(binary, symbol, last);
        note_aliases(&binary->symtab, offset, location, &binary->arena);
    } else if (location && (!symbol || symbol != last->without_twins)) {
        note_twins(dwarf, &binary->symtab, offset, &location);
        last->without_twins = location->twins ? NULL : symbol;
    }
    return location ?: unknown_location();
}
