#include "find/variables.h"

#include "elf/demangle.h"
#include "find/resolve.h"

typedef struct {
    const Binary *binary;
    uint64_t offset;
    Text record; /* the variable's start and name; empty if there is none */
} Search;

static void search_tables(void *context)
{
    Search *search = context;
    const Binary *binary = search->binary;
    uint64_t start;
    const char *symbol = elf_file_variable_at(binary->debug, search->offset, &start);
    if (!symbol && binary->code != binary->debug)
        symbol = elf_file_variable_at(binary->code, search->offset, &start);
    if (!symbol)
        return;
    text_append(&search->record, &start, sizeof start);
    demangle(symbol, &search->record);
    text_append(&search->record, "", 1);
}

static GlobalVariable decode_variable(Reader record, Arena *arena)
{
    uint64_t start = read_uint(&record, sizeof start);
    return (GlobalVariable){arena_strdup(arena, read_string(&record)), start};
}

static GlobalVariable find_variable(Binary *binary, uint64_t offset)
{
    uint64_t key = hash_word(hash_string(0, "variable"), offset) | VISIT_BIT;
    Reader cached;
    if (address_cache_get(&binary->cache, key, &cached))
        return decode_variable(cached, &binary->arena);
    Search search = {binary, offset};
    binary_guard(binary, search_tables, &search);
    AUTO_FREE Text record = search.record;
    if (!record.failed && !binary_failure(binary, false).place) {
        address_cache_put(&binary->cache, key, &record);
        address_cache_flush(&binary->cache);
    }
    return decode_variable(reader_over(record.bytes, record.size), &binary->arena);
}

GlobalVariable variable_at(Binary *binary, uint64_t offset)
{
    const GlobalVariable *known = map_get(&binary->variables, offset);
    if (known)
        return *known;
    GlobalVariable found = find_variable(binary, offset);
    if ((known = arena_copy(&binary->arena, &found, sizeof found)))
        map_add(&binary->variables, offset, known);
    return found;
}
