#include "heap/shortcuts.h"

enum { LINK_MAX = 64, TRIAL_STEPS = 16, STEPS_MAX = 1024 };

typedef struct {
    uint64_t start, at;
    unsigned steps;
} Walk;

/* The granule that a word of a block points to, or 0. */
static inline uint64_t target_of(const Outline *outline, uint64_t block, unsigned link)
{
    uint64_t word = 2 * block + link;
    if (word >= outline_words_end(outline, block) ||
        !(outline->lines[word / LINE_WORDS].pointers >> word % LINE_WORDS & 1))
        return 0;
    const uint16_t *targets = outline_targets_from(outline, word);
    return outline_next_target(outline, word, &targets);
}

static bool leads_on(const Outline *outline, uint64_t block, unsigned link)
{
    for (unsigned steps = 0; block && steps < TRIAL_STEPS; steps++) {
        uint64_t target = target_of(outline, block, link);
        block = target ? outline_unreached_block(outline, target) : 0;
    }
    return block;
}

/* One step of each walk, in two loops so that their cache misses overlap. Drops those that end. */
static size_t advance(const Outline *outline, unsigned link, Walk *walks, size_t count, Map *found)
{
    for (Walk *walk = walks; walk < walks + count; walk++) {
        walk->at = target_of(outline, walk->at, link);
        outline_prefetch_line(outline, walk->at);
    }
    size_t kept = 0;
    for (Walk *walk = walks; walk < walks + count; walk++) {
        walk->at = walk->at ? outline_unreached_block(outline, walk->at) : 0;
        if (walk->at && is_sampled(walk->at)) {
            map_add(found, walk->start, (void *)(uintptr_t)walk->at);
        } else if (walk->at && ++walk->steps < STEPS_MAX) {
            outline_prefetch_targets(outline, walk->at);
            walks[kept++] = *walk;
        }
    }
    return kept;
}

void find_shortcuts(const Outline *outline, uint64_t block, Progress *progress, Map *shortcuts)
{
    unsigned link = 0;
    while (link < LINK_MAX && !leads_on(outline, block, link))
        link++;
    if (link == LINK_MAX || outline->granules > UINTPTR_MAX)
        return;
    Walk walks[BLOCKS_AT_ONCE];
    size_t count = 0;
    for (uint64_t first = 0; first < outline->granules; first += LINE_GRANULES) {
        const Line *line = line_of(outline, first);
        for (uint32_t bits = line->starts & ~line->free & ~line->reached; bits; bits &= bits - 1) {
            uint64_t start = first + (unsigned)__builtin_ctz(bits);
            if (!is_sampled(start))
                continue;
            if (!progress_tick(progress, "Following pointers", 0, 0))
                return;
            walks[count++] = (Walk){start, start};
            while (count == BLOCKS_AT_ONCE)
                count = advance(outline, link, walks, count, shortcuts);
        }
    }
    while (count)
        count = advance(outline, link, walks, count, shortcuts);
}
