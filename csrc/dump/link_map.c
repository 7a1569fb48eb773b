#include "dump/link_map.h"

#include <limits.h>

enum { ENTRIES_MAX = 1 << 16, DYNAMIC_MAX = 4096, SEARCH_MAX = 4 << 20, SEGMENTS_SEARCHED = 4 };
/* Fields of struct link_map, in words. */
enum { L_ADDR, L_NAME, L_LD, L_NEXT, L_PREV };

/* Looks for a DT_DEBUG entry that leads to the list's head. */
static uint64_t find_head(Dump *dump, uint64_t start, uint64_t size)
{
    uint64_t word = dump->arch->word;
    for (uint64_t at = start; at - start < size; at += word) {
        uint64_t r_debug = dump_word(dump, at) == DT_DEBUG ? dump_word(dump, at + word) : 0;
        uint64_t head = r_debug ? dump_word(dump, r_debug + word) : 0;
        uint64_t dynamic = head ? dump_word(dump, head + L_LD * word) : 0;
        if (dynamic && dynamic <= at && at - dynamic < DYNAMIC_MAX)
            return head;
    }
    return 0;
}

/* Without program headers, tries the segments that follow the one at `address`, up to `end`. */
static uint64_t search_after(Dump *dump, uint64_t address, uint64_t end, int limit,
                             uint32_t skipped)
{
    const Segment *segment = dump_segment_at(dump, address);
    uint64_t head = 0;
    while (segment && !head && limit-- && segment < VEC_LAST(&dump->segments) &&
           (++segment)->start < end) {
        if (!(segment->flags & skipped))
            head = find_head(dump, segment->start, min_u64(segment->stored, SEARCH_MAX));
    }
    return head;
}

bool read_link_map(Dump *dump, const Module *executable, LinkMap *entries)
{
    uint64_t word = dump->arch->word, node = 0, previous = 0;
    if (executable->dynamic)
        node = find_head(dump, executable->dynamic, DYNAMIC_MAX);
    else if (!executable->image && dump_auxv(dump, AT_BASE))
        node = search_after(dump, executable->end - 1, UINT64_MAX, SEGMENTS_SEARCHED, 0);
    if (!node && !executable->dynamic && dump_auxv(dump, AT_BASE))
        node = search_after(dump, executable->start, executable->end, 2 * SEGMENTS_SEARCHED, PF_X);
    while (node && entries->count < ENTRIES_MAX &&
           dump_word(dump, node + L_PREV * word) == previous) {
        LinkMapEntry entry = {dump_word(dump, node + L_ADDR * word),
                              dump_word(dump, node + L_LD * word),
                              dump_string(dump, dump_word(dump, node + L_NAME * word), PATH_MAX)};
        if (entry.path && !VEC_PUSH(entries, entry))
            return false;
        previous = node;
        node = dump_word(dump, node + L_NEXT * word);
    }
    return true;
}
