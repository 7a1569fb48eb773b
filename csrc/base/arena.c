#include "base/arena.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/attempt.h"

/* Without gaps between its allocations, AddressSanitizer would see no overrun within a block. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { RED_ZONE = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
enum { RED_ZONE = 0 };
#endif

enum { FIRST_BLOCK = 4096, LARGEST_BLOCK = 1 << 20 };

struct ArenaBlock {
    struct ArenaBlock *older;
    size_t size;
    _Alignas(8) char bytes[];
};

void populate(void *memory, size_t size)
{
    enum { PAGE = 4096, POPULATE_WRITE = 23 }; /* a hint: kernels before 5.14 reject it */
    size_t skip = -(uintptr_t)memory % PAGE;
    if (size > skip)
        madvise((char *)memory + skip, (size - skip) / PAGE * PAGE, POPULATE_WRITE);
}

void *arena_alloc(Arena *arena, size_t wanted)
{
    if (wanted > SIZE_MAX / 2)
        return allocated(NULL);
    size_t size = (wanted + RED_ZONE + 7) & ~(size_t)7;
    struct ArenaBlock *block = arena->newest;
    if (!block || block->size - arena->used < size) {
        size_t capacity = block ? block->size * 2 : FIRST_BLOCK;
        if (capacity > LARGEST_BLOCK)
            capacity = LARGEST_BLOCK;
        if (capacity < size)
            capacity = size;
        block = allocated(calloc(1, sizeof *block + capacity));
        if (!block)
            return NULL;
        if (capacity == LARGEST_BLOCK)
            populate(block, capacity);
        block->older = arena->newest;
        block->size = capacity;
        *arena = (Arena){.newest = block};
        ASAN_POISON_MEMORY_REGION(block->bytes, capacity);
    }
    char *bytes = block->bytes + arena->used;
    arena->used += size;
    ASAN_UNPOISON_MEMORY_REGION(bytes, wanted);
    return bytes;
}

void *arena_copy(Arena *arena, const void *bytes, size_t size)
{
    void *copy = arena_alloc(arena, size);
    return copy && size ? memcpy(copy, bytes, size) : copy;
}

char *arena_strndup(Arena *arena, const char *text, size_t limit)
{
    size_t length = strnlen(text, limit);
    char *copy = arena_alloc(arena, length + 1);
    return copy ? memcpy(copy, text, length) : NULL;
}

char *arena_strdup(Arena *arena, const char *text)
{
    return text ? arena_copy(arena, text, strlen(text) + 1) : NULL;
}

char *arena_vprintf(Arena *arena, const char *format, va_list arguments)
{
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        return allocated(NULL);
    char *copy = arena_strdup(arena, text);
    free(text);
    return copy;
}

char *arena_printf(Arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vprintf(arena, format, arguments);
    va_end(arguments);
    return text;
}

size_t arena_size(const Arena *arena)
{
    size_t size = 0;
    for (const struct ArenaBlock *block = arena->newest; block; block = block->older)
        size += block->size;
    return size;
}

void arena_free(Arena *arena)
{
    while (arena->newest) {
        struct ArenaBlock *older = arena->newest->older;
        free(arena->newest);
        arena->newest = older;
    }
    arena->used = 0;
}
