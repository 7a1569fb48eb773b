#include "preload/handler/redact.h"

#include <sys/auxv.h>

#include "preload/handler/memory.h"

static uint64_t piece_at(uintptr_t address)
{
    uint64_t piece = 0;
    memory_read(address, &piece, sizeof piece);
    return piece;
}

static SlimRange *locals_around(Redactor *redactor, const Maps *maps, uintptr_t address)
{
    const SlimMapping *mapping = maps_mapping(maps, address);
    return mapping ? &redactor->locals[mapping - maps->mappings] : NULL;
}

void redactor_add_locals(Redactor *redactor, const Maps *maps, SlimRange locals)
{
    SlimRange *known = locals_around(redactor, maps, locals.start);
    if (known && (!known->end || locals.start < known->start))
        known->start = locals.start;
    if (known && locals.end > known->end)
        known->end = locals.end;
}

void redactor_prepare(Redactor *redactor, const Maps *maps)
{
    uintptr_t random = getauxval(AT_RANDOM), path = getauxval(AT_EXECFN);
    const SlimMapping *stack = maps_mapping(maps, random);
    if (!stack)
        return;
    redactor->blanks[0] = (SlimRange){random, path};
    redactor->blanks[1] = (SlimRange){path + memory_string_length(path, PATH_MAX), stack->end};
    *locals_around(redactor, maps, random) = (SlimRange){stack->start, random};
    uintptr_t strings = random + AT_RANDOM_SIZE;
    redactor->secrets.text =
        reader_over((const void *)strings, memory_extent(strings, stack->end - strings));
    secrets_learn(&redactor->secrets);
}

void redact(Redactor *redactor, const Maps *maps, uintptr_t address, uint8_t *copy, size_t size)
{
    const SlimRange *locals = locals_around(redactor, maps, address);
    if (!locals)
        return;
    uintptr_t start = address > locals->start ? address : locals->start;
    uintptr_t end = address + size < locals->end ? address + size : locals->end;
    if (start < end)
        secrets_blank(&redactor->secrets, piece_at(start - sizeof(uint64_t)),
                      copy + (start - address), end - start, piece_at(end));
}
