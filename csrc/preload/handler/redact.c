#include "preload/handler/redact.h"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "preload/handler/memory.h"

enum { MOST_VARIABLES = 1 << 16, LONGEST_COPY = 128 << 10, LONGEST_TEXT = 8 << 20 };

static char **first_environment;
static const uint8_t *first_text;
static Reader first_text_copy;

void redactor_remember_start_up(void)
{
    if (first_environment)
        return;
    first_environment = environ;
    first_text = (const uint8_t *)getauxval(AT_RANDOM) + AT_RANDOM_SIZE;
    const uint8_t *end = (const uint8_t *)getauxval(AT_EXECFN);
    /* Under Valgrind the two are on different stacks. */
    if (end <= first_text || end - first_text > LONGEST_TEXT)
        return;
    size_t size = end - first_text < LONGEST_COPY ? end - first_text : LONGEST_COPY;
    void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    /* A program that wipes a password from its arguments must not find it in the kernel's core. */
    if (copy != MAP_FAILED && madvise(copy, size, MADV_DONTDUMP) == 0)
        first_text_copy = reader_over(memcpy(copy, first_text, size), size);
}

Reader redactor_overwritten_text(void)
{
    Reader copy = first_text_copy;
    return copy.size && memcmp(copy.bytes, first_text, copy.size) != 0 ? copy : (Reader){0};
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

static void add_overwritten_text(Redactor *redactor)
{
    Reader text = redactor_overwritten_text();
    size_t used = redactor->secrets.moved.size, room = redactor->moved_capacity - used;
    size_t size = text.size < room ? text.size : room;
    if (size)
        memcpy(redactor->moved_text + used, text.bytes, size);
    redactor->secrets.moved = reader_over(redactor->moved_text, used + size);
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
    add_overwritten_text(redactor);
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
