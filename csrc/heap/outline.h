/* All that a census needs of a process's memory, in about a sixth of its size: where blocks start,
 * their vtables, and each word that may be a pointer to one. A compressed core can then be read
 * once, in order, although its pointers lead anywhere.
 *
 * The stored segments are laid end to end, and counted in words and in granules of two words. */
#pragma once

#include "dump/dump.h"

enum { LINE_WORDS = 64, LINE_GRANULES = 32, GROUP_GRANULES = 256, AREA_SLOTS = 4096 };

/* The areas cover the whole address space, with the gaps between segments. */
typedef struct {
    uint64_t start, size;
    uint64_t position;      /* in bytes, among the stored segments */
    const Segment *segment; /* NULL unless it is outlined */
    bool may_hold_blocks, may_hold_vtables;
} Area;

typedef struct {
    uint64_t pointers, far; /* a bit for each word */
    uint32_t first_target;  /* the index in `targets` of its first pointer */
    /* A bit for each granule. The end of a run of blocks counts as the start of a free one. */
    uint32_t starts, free, has_vtable, reached, pending;
} Line;

typedef struct {
    unsigned granule_shift;
    VEC(Area) areas;
    const Area *recent_areas[AREA_SLOTS];
    Range used; /* addresses outside of it are in no segment */
    uint64_t granules;
    bool lacks_memory; /* that the process could write to */
    Line *lines;
    uint64_t *owners; /* for each group of granules, the block that reaches into it, or 0 */
    size_t mapped_size;
    /* A near target is its distance in granules. A far one is its granule, in `far_size` parts. */
    VEC(uint16_t) targets; /* a mapping; see outline_reserve */
    unsigned far_size;
    VEC(uint16_t) block_vtables; /* indices into `vtables`, in the order of their blocks */
    Addresses vtables;
} Outline;

/* Of the segments that lie within `file_size`. Call outline_free whatever this returns. */
MUST_USE bool outline_init(Outline *outline, const Dump *dump, uint64_t file_size);
void outline_free(Outline *outline);
/* Makes room for that many more pointers. A failure fails the attempt. */
MUST_USE bool outline_reserve(Outline *outline, size_t pointers);
/* Says that most lines for these granules will be written. */
void outline_expect_dense(Outline *outline, Range granules);

static inline const Area *area_at(Outline *outline, uint64_t address)
{
    const Area **recent = &outline->recent_areas[(address >> 16) % AREA_SLOTS];
    if (address - (*recent)->start >= (*recent)->size)
        *recent = VEC_FLOOR(&outline->areas, address);
    return *recent;
}

static inline uint64_t granule_in(const Outline *outline, const Area *area, uint64_t address)
{
    return (address - area->start + area->position) >> outline->granule_shift;
}

static inline Line *line_of(const Outline *outline, uint64_t granule)
{
    return &outline->lines[granule / LINE_GRANULES];
}

static inline uint32_t bit_of(uint64_t granule)
{
    return 1U << granule % LINE_GRANULES;
}

/* Words must be added in order, and `targets` must have room. */
static inline void outline_add_pointer(Outline *outline, uint64_t word, uint64_t target)
{
    Line *line = &outline->lines[word / LINE_WORDS];
    uint64_t bit = (uint64_t)1 << word % LINE_WORDS, distance = target - word / 2;
    uint16_t *parts = outline->targets.items + outline->targets.count;
    if (!line->pointers)
        line->first_target = (uint32_t)outline->targets.count;
    bool is_far = distance + 0x8000 > UINT16_MAX;
    uint64_t value = is_far ? target : distance;
    memcpy(parts, &value, sizeof value);
    line->pointers |= bit;
    line->far |= is_far ? bit : 0;
    outline->targets.count += is_far ? outline->far_size : 1;
}

/* Without a processor flag, __builtin_popcount is a call into libgcc. */
static inline unsigned count_bits(uint64_t bits)
{
    bits -= (bits >> 1) & 0x5555555555555555;
    bits = (bits & 0x3333333333333333) + ((bits >> 2) & 0x3333333333333333);
    return (unsigned)((((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101) >> 56);
}

/* Where the target of the first pointer at or after a word is kept, if that is in the same line. */
static inline const uint16_t *outline_targets_from(const Outline *outline, uint64_t word)
{
    const Line *line = &outline->lines[word / LINE_WORDS];
    uint64_t earlier = ((uint64_t)1 << word % LINE_WORDS) - 1;
    size_t far = line->far ? count_bits(line->far & earlier) : 0;
    return outline->targets.items + line->first_target + count_bits(line->pointers & earlier) +
           far * (outline->far_size - 1);
}

/* The granule that a word points to. Moves `*targets` on to the next pointer's. */
static inline uint64_t outline_next_target(const Outline *outline, uint64_t word,
                                           const uint16_t **targets)
{
    const uint16_t *parts = *targets;
    if (!(outline->lines[word / LINE_WORDS].far >> word % LINE_WORDS & 1)) {
        ++*targets;
        return word / 2 + (uint64_t)(int16_t)*parts;
    }
    uint64_t value;
    memcpy(&value, parts, sizeof value);
    *targets += outline->far_size;
    return value & (((uint64_t)1 << 16 * outline->far_size) - 1);
}

/* The first granule of the next block; there must be one, if only the end of a run. */
static inline uint64_t outline_block_end(const Outline *outline, uint64_t block)
{
    uint64_t index = block / LINE_GRANULES;
    uint32_t later = outline->lines[index].starts & (~1U << block % LINE_GRANULES);
    while (!later)
        later = outline->lines[++index].starts;
    return index * LINE_GRANULES + (unsigned)__builtin_ctz(later);
}

/* The first granule of the block that holds a granule, or 0. */
static inline uint64_t outline_block_of(const Outline *outline, uint64_t granule)
{
    uint64_t index = granule / LINE_GRANULES;
    uint32_t earlier = outline->lines[index].starts & (bit_of(granule) * 2 - 1);
    while (!earlier && index % (GROUP_GRANULES / LINE_GRANULES))
        earlier = outline->lines[--index].starts;
    return earlier ? index * LINE_GRANULES + LINE_GRANULES - 1 - (unsigned)__builtin_clz(earlier)
                   : outline->owners[granule / GROUP_GRANULES];
}

/* The same, but 0 also for a block that is free or reached. */
static inline uint64_t outline_unreached_block(const Outline *outline, uint64_t granule)
{
    uint64_t block = outline_block_of(outline, granule);
    const Line *line = line_of(outline, block);
    return (line->reached | line->free) & bit_of(block) ? 0 : block;
}

/* Where a block's words end. */
static inline uint64_t outline_words_end(const Outline *outline, uint64_t block)
{
    uint64_t end = outline_block_end(outline, block);
    /* The last word stands for the next block's link, but a mapped block has no next one. */
    return 2 * end - (end % GROUP_GRANULES != 0);
}

/* Unless they are inlined, gcc drops calls of these two as having no effect. */
__attribute__((always_inline)) static inline void outline_prefetch_line(const Outline *outline,
                                                                        uint64_t granule)
{
    __builtin_prefetch(&line_of(outline, granule)->pointers);
    __builtin_prefetch(&line_of(outline, granule)->pending);
}

__attribute__((always_inline)) static inline void outline_prefetch_targets(const Outline *outline,
                                                                           uint64_t block)
{
    if (line_of(outline, block)->pointers)
        __builtin_prefetch(outline_targets_from(outline, 2 * block));
}

uint64_t outline_address(const Outline *outline, uint64_t granule);
