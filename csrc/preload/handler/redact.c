#include "preload/handler/redact.h"

#include <sys/auxv.h>
#include <unistd.h>

#include "preload/handler/memory.h"

enum { MOST_VARIABLES = 1 << 16 };

static char **first_environment;

void redactor_remember_environment(void)
{
    first_environment = first_environment ?: environ;
}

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

/* setenv puts variables in the heap, and so does a server that writes its title over them. */
static void add_moved_variables(Redactor *redactor, char **list)
{
    Secrets *secrets = &redactor->secrets;
    size_t size = secrets->moved.size ?: 1; /* after a zero */
    uintptr_t entry;
    for (size_t i = 0; i < MOST_VARIABLES && (entry = memory_word((uintptr_t)(list + i))); i++) {
        if (entry - (uintptr_t)secrets->text.bytes < secrets->text.size ||
            size + 1 >= redactor->moved_capacity)
            continue;
        size_t length = memory_string_length(entry, redactor->moved_capacity - size - 1);
        memory_read(entry, redactor->moved_text + size, length);
        size += length + 1;
    }
    secrets->moved = reader_over(redactor->moved_text, size);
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
    add_moved_variables(redactor, environ);
    if (first_environment != environ)
        add_moved_variables(redactor, first_environment);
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
