/* Growable arrays, and sorting and searching by a leading 64-bit key. A zeroed VEC is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/attempt.h"
#include "base/cleanup.h"

#define VEC(type)                                                                                  \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

/* `items` comes first, so a local VEC is released like a pointer. */
#define AUTO_VEC AUTO_FREE

MUST_USE static inline bool must_use(bool result)
{
    return result;
}

/* Both are false when memory runs out. */
#define VEC_RESERVE(vec, total)                                                                    \
    must_use((total) <= (vec)->capacity || vec_grow((void *)&(vec)->items, &(vec)->capacity,       \
                                                    (total), sizeof(__typeof__(*(vec)->items))))
#define VEC_PUSH(vec, ...)                                                                         \
    must_use(VEC_RESERVE(vec, (vec)->count + 1) &&                                                 \
             ((vec)->items[(vec)->count] = (__VA_ARGS__), (vec)->count++, true))
/* VEC_PUSH for a caller that needs no cleanup on failure. A failure still fails the attempt. */
#define VEC_ADD(vec, ...) ((void)!VEC_PUSH(vec, __VA_ARGS__))

#define VEC_FREE(vec) (free(TAKE((vec)->items)), (vec)->count = (vec)->capacity = 0)
#define VEC_BYTES(vec) ((vec)->count * sizeof *(vec)->items)
#define VEC_LAST(vec) (&(vec)->items[(vec)->count - 1])
/* Moves `*item` to the earlier `place`, and what lay between one step on. */
#define MOVE_TO(place, item)                                                                       \
    ({                                                                                             \
        __typeof__(item) from_ = (item), to_ = (place);                                            \
        __typeof__(*from_) moved_ = *from_;                                                        \
        memmove(to_ + 1, to_, (size_t)(from_ - to_) * sizeof moved_);                              \
        *to_ = moved_;                                                                             \
    })
#define VEC_EACH(item, vec)                                                                        \
    for (__typeof__((vec)->items + 0) item = (vec)->items;                                         \
         (item) && (item) < (vec)->items + (vec)->count; (item)++)

/* For items that begin with a uint64_t key. The sort is stable, and false when memory runs out. */
#define VEC_SORT(vec) sort_by_key((vec)->items, (vec)->count, sizeof *(vec)->items)
/* The last item whose key is at most `key`, or NULL. */
#define VEC_FLOOR(vec, key)                                                                        \
    ((__typeof__((vec)->items))floor_by_key((vec)->items, (vec)->count, sizeof *(vec)->items, key))

typedef struct {
    uint64_t start, end;
} Range;
typedef VEC(Range) Ranges;
typedef VEC(uint64_t) Addresses;
typedef VEC(const char *) Strings;

MUST_USE bool vec_grow(void *items, size_t *capacity, size_t total, size_t item_size);
MUST_USE bool sort_by_key(void *items, size_t count, size_t item_size);
void *floor_by_key(const void *items, size_t count, size_t item_size, uint64_t key);

/* Sorts the ranges and joins those that touch. */
MUST_USE bool ranges_merge(Ranges *ranges);

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}
