#include "base/vec.h"

#include <string.h>

enum { KEY_SIZE = 8 };
_Static_assert(_Alignof(uint64_t) == KEY_SIZE, "an item's size is a multiple of its key's");

bool vec_grow(void *items, size_t *capacity, size_t total, size_t item_size)
{
    size_t wanted = max_u64(total, max_u64(*capacity * 2, 8));
    void *grown = allocated(reallocarray(*(void **)items, wanted, item_size));
    if (!grown)
        return false;
    *(void **)items = grown;
    *capacity = wanted;
    return true;
}

static uint64_t key_at(const char *items, size_t index, size_t item_size)
{
    uint64_t key;
    memcpy(&key, items + index * item_size, sizeof key);
    return key;
}

/* A radix sort: several times faster than qsort on the symbol and address tables that it serves. */
bool sort_by_key(void *items, size_t count, size_t item_size)
{
    uint64_t varying = 0;
    bool sorted = true;
    for (size_t i = 1; i < count; i++) {
        uint64_t key = key_at(items, i, item_size), before = key_at(items, i - 1, item_size);
        varying |= key ^ before;
        sorted &= before <= key;
    }
    if (sorted)
        return true;
    AUTO_FREE char *scratch = allocated(reallocarray(NULL, count, item_size));
    if (!scratch)
        return false;
    char *from = items, *to = scratch;
    for (unsigned shift = 0; shift < 64; shift += 8) {
        if (!((varying >> shift) & 0xff))
            continue;
        size_t next[257] = {0};
        for (size_t i = 0; i < count; i++)
            next[((key_at(from, i, item_size) >> shift) & 0xff) + 1]++;
        for (size_t digit = 1; digit < 256; digit++)
            next[digit] += next[digit - 1];
        for (size_t i = 0; i < count; i++) {
            size_t place = next[(key_at(from, i, item_size) >> shift) & 0xff]++;
            for (size_t at = 0; at < item_size; at += KEY_SIZE) /* inlined, unlike one memcpy */
                memcpy(to + place * item_size + at, from + i * item_size + at, KEY_SIZE);
        }
        char *filled = to;
        to = from;
        from = filled;
    }
    if (from != items)
        memcpy(items, from, count * item_size);
    return true;
}

void *floor_by_key(const void *items, size_t count, size_t item_size, uint64_t key)
{
    if (!count || key_at(items, 0, item_size) > key)
        return NULL;
    const char *low = items;
    /* Written so that it compiles to a conditional move: the branch would be mispredicted. */
    for (size_t half; (half = count / 2); count -= half)
        low = key_at(low, half, item_size) <= key ? low + half * item_size : low;
    return (void *)low;
}

bool ranges_merge(Ranges *ranges)
{
    if (!VEC_SORT(ranges))
        return false;
    size_t kept = 0;
    VEC_EACH (range, ranges) {
        if (kept && range->start <= ranges->items[kept - 1].end)
            ranges->items[kept - 1].end = max_u64(ranges->items[kept - 1].end, range->end);
        else
            ranges->items[kept++] = *range;
    }
    ranges->count = kept;
    return true;
}
