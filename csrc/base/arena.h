/* Many small allocations with one owner and one lifetime. A zeroed Arena is empty. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

typedef struct {
    struct ArenaBlock *newest;
    size_t used;
} Arena;

/* All of these return NULL when memory runs out. arena_alloc's memory is zeroed. */
void *arena_alloc(Arena *arena, size_t size);
void *arena_copy(Arena *arena, const void *bytes, size_t size);
char *arena_strndup(Arena *arena, const char *text, size_t limit);
char *arena_strdup(Arena *arena, const char *text); /* NULL stays NULL */
char *arena_vprintf(Arena *arena, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));
char *arena_printf(Arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3)));
size_t arena_size(const Arena *arena);
void arena_free(Arena *arena);

/* Faults this memory in with one system call, which is cheaper than a fault for each page. */
void populate(void *memory, size_t size);
