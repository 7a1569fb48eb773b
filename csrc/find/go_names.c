#include "find/go_names.h"

enum { PLACES_MAX = 256 };

/* The runtime prints `main.Map[go.shape.int]` as `main.Map[...]`. */
static const char *without_shapes(const char *name, Arena *arena)
{
    const char *first = name ? strchr(name, '[') : NULL, *last = first ? strrchr(first, ']') : NULL;
    return last ? arena_printf(arena, "%.*s[...%s", (int)(first - name), name, last)
                : arena_strdup(arena, name);
}

const Location *go_location_at(Binary *binary, uint64_t offset)
{
    const GoTable *table = binary_go_table(binary);
    GoFunction function;
    /* Only DWARF has the inlined functions of an unknown version. */
    if (!table || (!table->function_data.size && binary_has_dwarf(binary)) ||
        !go_function_at(table, offset, &function))
        return NULL;
    GoPlace places[PLACES_MAX];
    uint32_t count = (uint32_t)go_places_at(table, &function, offset, places, COUNT_OF(places));
    Location *location = location_create(count, &binary->arena);
    for (uint32_t i = 0; location && i < count; i++)
        location->frames[i] = (SourceFrame){without_shapes(places[i].function, &binary->arena),
                                            arena_strdup(&binary->arena, places[i].file),
                                            places[i].line, .first_line = places[i].first_line};
    return location;
}
