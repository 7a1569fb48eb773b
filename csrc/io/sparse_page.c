#include "io/sparse_page.h"

#include <string.h>

#include "base/vec.h"

enum { LINES = 64, LINE = SPARSE_PAGE / LINES, LINES_PREFETCHED = 7, RUN = 16 };

size_t sparse_page_pack(const uint8_t *page, uint8_t *lines, uint64_t *present)
{
    uint64_t found = 0;
    size_t size = 0;
    for (size_t i = 0; i < LINES; i++) {
        uint64_t words[LINE / 8];
        memcpy(words, page + i * LINE, LINE);
        if (words[0] | words[1] | words[2] | words[3] | words[4] | words[5] | words[6] | words[7]) {
            found |= (uint64_t)1 << i;
            memcpy(lines + size, page + i * LINE, LINE);
            size += LINE;
        }
    }
    *present = found;
    return size;
}

static const uint8_t *first_line_from(const SparsePage *page, size_t offset)
{
    uint64_t before = page->present & (((uint64_t)1 << offset / LINE) - 1);
    return page->lines + LINE * (size_t)__builtin_popcountll(before);
}

void sparse_page_read(const SparsePage *page, size_t offset, uint8_t *bytes, size_t size)
{
    static const uint8_t zeros[LINE];
    const uint8_t *next = first_line_from(page, offset);
    uint64_t present = page->present >> offset / LINE;
    for (size_t skip = offset % LINE; size; present >>= 1, skip = 0) {
        const uint8_t *line = present & 1 ? next : zeros;
        next += present & 1 ? LINE : 0;
        /* memcpy of the piece would become a string instruction, which is slow to start. */
        size_t piece = min_u64(LINE - skip, size), at = 0;
        for (; at + 8 <= piece; at += 8)
            memcpy(bytes + at, line + skip + at, 8);
        for (; at < piece; at++)
            bytes[at] = line[skip + at];
        bytes += piece;
        size -= piece;
    }
}

void sparse_page_prefetch(const SparsePage *page, size_t offset)
{
    uintptr_t first = (uintptr_t)first_line_from(page, offset);
    for (size_t i = 0; i < LINES_PREFETCHED; i++)
        __builtin_prefetch((const void *)(first + i * LINE));
}

const SparsePage *sparse_page_get(const Map *pages, uint64_t number)
{
    const SparsePage *run = map_get(pages, number / RUN);
    return run && run[number % RUN].lines ? &run[number % RUN] : NULL;
}

bool sparse_page_put(Map *pages, uint64_t number, SparsePage page, Arena *arena)
{
    SparsePage *run = map_get(pages, number / RUN);
    if (!run &&
        (!(run = arena_alloc(arena, RUN * sizeof *run)) || !map_put(pages, number / RUN, run)))
        return false;
    run[number % RUN] = page;
    return true;
}
