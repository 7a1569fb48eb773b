#include "heap/reach.h"

#include "heap/shortcuts.h"

enum {
    STACK_MAX = 1 << 18,
    RED_ZONE = 128,
    THREAD_TOP_MAX = 64 << 10,
    TICK_ROUNDS = 1 << 12,
    NARROW = 4,          /* blocks to choose from, as in a list */
    FAR_GRANULES = 4096, /* a step that probably misses the cache */
    SLOW_STEPS_LEAST = 4096,
};

typedef struct {
    Outline *outline;
    Progress *progress;
    /* Blocks that are reached but not searched. Those that do not fit are `pending` instead. */
    Addresses stack;
    uint64_t first_pending, rounds;
    /* Granules that are pointed to. They wait here while their lines are loaded into the cache. */
    uint64_t found[2 * BLOCKS_AT_ONCE];
    size_t found_count;
    uint64_t last_block, slow_steps;
    Map shortcuts;
} Marker;

static void free_marker(Marker *marker)
{
    map_free(&marker->shortcuts);
}

static inline void reach(Marker *marker, uint64_t granule)
{
    for (uint64_t block; (block = outline_unreached_block(marker->outline, granule));) {
        Line *line = line_of(marker->outline, block);
        line->reached |= bit_of(block);
        if (marker->stack.count < STACK_MAX) {
            marker->stack.items[marker->stack.count++] = block;
        } else {
            line->pending |= bit_of(block);
            marker->first_pending = min_u64(marker->first_pending, block);
        }
        if (!marker->shortcuts.count || !is_sampled(block) ||
            !(granule = (uintptr_t)map_get(&marker->shortcuts, block)))
            return;
    }
}

static void reach_found(Marker *marker)
{
    for (size_t i = 0; i < marker->found_count; i++)
        reach(marker, marker->found[i]);
    marker->found_count = 0;
}

static inline void add_found(Marker *marker, uint64_t granule)
{
    outline_prefetch_line(marker->outline, granule);
    marker->found[marker->found_count++] = granule;
    if (marker->found_count == COUNT_OF(marker->found))
        reach_found(marker);
}

static inline void search_words(Marker *marker, uint64_t start, uint64_t end)
{
    const Outline *outline = marker->outline;
    for (uint64_t first = start - start % LINE_WORDS; first < end; first += LINE_WORDS) {
        uint64_t bits = outline->lines[first / LINE_WORDS].pointers;
        if (first < start)
            bits &= UINT64_MAX << (start - first);
        if (end - first < LINE_WORDS)
            bits &= ~(UINT64_MAX << (end - first));
        const uint16_t *targets =
            bits ? outline_targets_from(outline, max_u64(first, start)) : NULL;
        for (; bits; bits &= bits - 1)
            add_found(marker, outline_next_target(outline, first + (unsigned)__builtin_ctzll(bits),
                                                  &targets));
    }
}

/* Shortcuts are found once slow steps have cost about as much as finding them will. */
static void note_narrow_step(Marker *marker, uint64_t block)
{
    marker->slow_steps += block - marker->last_block + FAR_GRANULES > 2 * (uint64_t)FAR_GRANULES;
    marker->last_block = block;
    if (marker->shortcuts.count ||
        marker->slow_steps < SLOW_STEPS_LEAST + marker->outline->granules / 128)
        return;
    marker->slow_steps = 0;
    find_shortcuts(marker->outline, block, marker->progress, &marker->shortcuts);
}

/* Searches several blocks in a round, so that their cache misses overlap. */
static void drain(Marker *marker)
{
    const Outline *outline = marker->outline;
    for (reach_found(marker); marker->stack.count; reach_found(marker)) {
        if (++marker->rounds % TICK_ROUNDS == 0 &&
            !progress_tick(marker->progress, "Following pointers", marker->rounds, 0))
            return;
        uint64_t blocks[BLOCKS_AT_ONCE];
        size_t count = min_u64(marker->stack.count, BLOCKS_AT_ONCE);
        for (size_t i = 0; i < count; i++) {
            blocks[i] = marker->stack.items[--marker->stack.count];
            if (count > 1)
                outline_prefetch_targets(outline, blocks[i]);
        }
        if (count && count <= NARROW)
            note_narrow_step(marker, blocks[marker->rounds % count]);
        for (size_t i = 0; i < count; i++)
            search_words(marker, 2 * blocks[i], outline_words_end(outline, blocks[i]));
    }
}

static void drain_pending(Marker *marker)
{
    Outline *outline = marker->outline;
    while (marker->first_pending != UINT64_MAX && !marker->progress->cancelled) {
        Line *line = line_of(outline, marker->first_pending);
        marker->first_pending = UINT64_MAX;
        for (; line <= line_of(outline, outline->granules); line++) {
            while (line->pending && !marker->progress->cancelled) {
                marker->stack.items[marker->stack.count++] =
                    (uint64_t)(line - outline->lines) * LINE_GRANULES +
                    (unsigned)__builtin_ctz(line->pending);
                line->pending &= line->pending - 1;
                if (marker->stack.count == BLOCKS_AT_ONCE)
                    drain(marker);
            }
        }
        drain(marker);
    }
}

static void add_in_words(Outline *outline, Ranges *words, Range addresses)
{
    const Area *area = area_at(outline, addresses.start);
    uint64_t shift = area->position - area->start, word = 1U << (outline->granule_shift - 1);
    if (area->segment && addresses.start < addresses.end)
        VEC_ADD(words, (Range){(addresses.start + shift) / word,
                               (min_u64(addresses.end, area->start + area->size) + shift) / word});
}

/* Returned calls have left pointers below the stack pointer. But where a program made the stack
 * itself, as for a coroutine, other stacks may lie there. */
static Range dead_stack(const Dump *dump, const Thread *thread)
{
    uint64_t sp = thread->registers.value[dump->arch->sp];
    const Segment *stack = dump_segment_at(dump, sp);
    if (!stack || sp - stack->start < RED_ZONE)
        return (Range){0};
    const Segment *below = dump_segment_at(dump, stack->start - 1);
    bool is_main = stack == dump_segment_at(dump, dump_auxv(dump, AT_RANDOM));
    bool is_pthread = below && !(below->flags & PF_W) && thread->thread_pointer > sp &&
                      stack->end - thread->thread_pointer < THREAD_TOP_MAX;
    return is_main || is_pthread ? (Range){stack->start, sp - RED_ZONE} : (Range){0};
}

/* Where stacks have no guards between them, one segment holds the stacks of several threads. */
static bool has_other_thread(const Addresses *pointers, Range range)
{
    const uint64_t *highest = VEC_FLOOR(pointers, range.end);
    return highest && *highest >= range.start;
}

static bool list_non_roots(const Scan *scan, const GlibcHeap *heap, Outline *outline, Ranges *words)
{
    const Dump *dump = heap->process->dump;
    AUTO_VEC Addresses pointers = {0};
    VEC_EACH (thread, &dump->threads)
        VEC_ADD(&pointers, thread->registers.value[dump->arch->sp]);
    if (!VEC_SORT(&pointers))
        return false;
    VEC_EACH (thread, &dump->threads) {
        Range dead = dead_stack(dump, thread);
        if (!has_other_thread(&pointers, dead))
            add_in_words(outline, words, dead);
    }
    /* Its bins point to the headers of free chunks, which overlap the blocks before them. */
    add_in_words(outline, words, heap->main_arena);
    VEC_EACH (run, &scan->runs)
        VEC_ADD(words, (Range){2 * run->start - 1, 2 * run->end});
    return VEC_PUSH(words, (Range){2 * outline->granules, 2 * outline->granules + 1}) &&
           ranges_merge(words);
}

bool mark_reachable(Scan *scan, const GlibcHeap *heap, Error *error)
{
    Outline *outline = &scan->outline;
    AUTO_VEC Ranges non_roots = {0};
    AUTO_FREE uint64_t *stack = allocated(malloc(STACK_MAX * sizeof *stack));
    CLEANUP(free_marker) Marker marker = {outline, heap->process->progress, {stack}, UINT64_MAX};
    if (!stack || !list_non_roots(scan, heap, outline, &non_roots))
        return fail_memory(error);
    VEC_EACH (thread, &heap->process->dump->threads) {
        for (unsigned i = 0; i < REGISTER_COUNT; i++) {
            uint64_t value = thread->registers.value[i];
            const Area *area = area_at(outline, value);
            if (register_known(&thread->registers, i) && area->may_hold_blocks)
                reach(&marker, granule_in(outline, area, value));
        }
    }
    uint64_t start = 0;
    VEC_EACH (range, &non_roots) {
        search_words(&marker, start, range->start);
        drain(&marker);
        start = range->end;
    }
    drain_pending(&marker);
    return !marker.progress->cancelled || fail_cancelled(error);
}
