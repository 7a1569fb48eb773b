/* Sorting, searching and hashing agree with the slow, obvious way. */
#include "base/map.h"
#include "base/vec.h"
#include "check.h"

static void check_sort_and_floor(uint64_t *seed)
{
    AUTO_VEC Ranges items = {0};
    uint64_t count = next_random(seed) % 200, spread = (uint64_t)1 << next_random(seed) % 40;
    for (uint64_t i = 0; i < count; i++)
        CHECK(VEC_PUSH(&items, (Range){next_random(seed) % spread * 0x10001, i}));
    CHECK(VEC_SORT(&items));
    for (size_t i = 1; i < items.count; i++) {
        const Range *a = &items.items[i - 1], *b = &items.items[i];
        CHECK(a->start < b->start || (a->start == b->start && a->end < b->end));
    }
    uint64_t key = next_random(seed) % spread * 0x10001;
    const Range *expected = NULL;
    VEC_EACH (item, &items)
        expected = item->start <= key ? item : expected;
    CHECK(VEC_FLOOR(&items, key) == expected);
}

static void check_merge(uint64_t *seed)
{
    AUTO_VEC Ranges ranges = {0};
    bool covered[300] = {0};
    for (int i = 0; i < 20; i++) {
        uint64_t start = next_random(seed) % 280, end = start + 1 + next_random(seed) % 15;
        CHECK(VEC_PUSH(&ranges, (Range){start, end}));
        while (start < end)
            covered[start++] = true;
    }
    CHECK(ranges_merge(&ranges));
    for (uint64_t at = 0; at < COUNT_OF(covered); at++) {
        const Range *range = VEC_FLOOR(&ranges, at);
        CHECK(covered[at] == (range && at < range->end));
    }
}

static void check_map(uint64_t *seed)
{
    CLEANUP(map_free) Map map = {0};
    uintptr_t expected[500] = {0};
    for (uintptr_t value = 1; value < 700; value++) {
        uint64_t key = next_random(seed) % COUNT_OF(expected);
        CHECK(map_put(&map, key << 32, (void *)(expected[key] = value)));
    }
    for (uint64_t key = 0; key < COUNT_OF(expected); key++)
        CHECK((uintptr_t)map_get(&map, key << 32) == expected[key]);
}

static void removal_keeps_the_other_keys(void)
{
    CLEANUP(map_free) Map map = {0};
    bool present[200] = {0};
    for (uint64_t step = 0; step < 5000; step++) {
        uint64_t key = hash_word(0, step) % COUNT_OF(present);
        if (present[key])
            map_remove(&map, key);
        else
            CHECK(map_put(&map, key, present));
        present[key] = !present[key];
        size_t count = 0;
        for (uint64_t other = 0; other < COUNT_OF(present); count += present[other++])
            CHECK(!map_get(&map, other) == !present[other]);
        CHECK(map.count == count);
    }
}

int main(void)
{
    removal_keeps_the_other_keys();
    for (uint64_t round = 0, seed = 1; round < 200; round++) {
        check_sort_and_floor(&seed);
        check_merge(&seed);
        check_map(&seed);
    }
    return 0;
}
