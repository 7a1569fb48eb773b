#include "heap/arenas.h"

#include <signal.h>

#include "dump/runtimes.h"
#include "unwind/stopped.h"

enum { BINS = 127, BIN_MAP_SIZE = 16, NON_CONTIGUOUS = 2 };
enum { DATA_MAX = 16 << 20, ARENAS_MAX = 1 << 16, REGIONS_MAX = 1 << 20 };

/* Longest first. */
static const ArenaLayout LAYOUTS[] = {
    {8, 16, 96, 10}, /* 2.27 to 2.42 */
    {8, 16, 88, 10}, /* up to 2.26 */
    {8, 16, 8, 0},   /* from 2.43 */
    {4, 16, 56, 11}, /* 2.27 to 2.42 */
    {4, 16, 52, 11}, /* 2.26 */
    {4, 8, 48, 10},  /* up to 2.25 */
    {4, 16, 8, 0},   /* from 2.43 */
    {4, 8, 52, 10},  /* 2.27 to 2.42 on ARM32 */
    {4, 8, 8, 0},    /* from 2.43 on ARM32 */
};

static bool suits(const ArenaLayout *layout, const Arch *arch)
{
    return layout->word == arch->word && layout->alignment <= block_alignment(arch);
}

static uint64_t last_bin_offset(const ArenaLayout *layout)
{
    return layout->top + 2 * (uint64_t)layout->word * BINS;
}

static uint64_t next_offset(const ArenaLayout *layout)
{
    return last_bin_offset(layout) + 2 * (uint64_t)layout->word + BIN_MAP_SIZE;
}

/* `next` and `next_free` are followed by a count of threads from 2.23 on, and in RHEL 7's 2.17.
 * Then come the arena's size, which is at least a page, and its largest size so far. */
static uint64_t size_offset(const ArenaLayout *layout, uint64_t after_next_free)
{
    return next_offset(layout) + (after_next_free < DUMP_PAGE ? 3 : 2) * (uint64_t)layout->word;
}

/* An empty bin is a list whose head poses as a chunk, and so points two words before itself. No
 * size belongs in the last bin, so that one is always empty. */
static bool is_empty_bin(const uint8_t *bytes, uint64_t address, size_t word)
{
    return word_in(bytes, word) == address - 2 * word &&
           word_in(bytes + word, word) == address - 2 * word;
}

static uint64_t first_chunk_from(uint64_t address, const Region *region)
{
    return address + (-(address + 2 * (uint64_t)region->word) & (region->alignment - 1U));
}

static uint64_t arena_end_in(const Window *window, uint64_t arena, const Arch *arch, Region *region)
{
    size_t word = arch->word;
    const uint8_t *bytes = window->bytes + (arena - window->address);
    for (const ArenaLayout *layout = LAYOUTS; layout < LAYOUTS + COUNT_OF(LAYOUTS); layout++) {
        uint64_t bin = last_bin_offset(layout);
        if (!suits(layout, arch) || !is_empty_bin(bytes + bin, arena + bin, word))
            continue;
        region->alignment = layout->alignment;
        return arena + size_offset(layout, word_in(bytes + next_offset(layout) + 2 * word, word)) +
               2 * word;
    }
    return 0;
}

bool arena_heap_at(const Window *window, const Arch *arch, Region *region)
{
    size_t word = arch->word;
    uint64_t base = window->address, alignment = arena_heap_alignment(word);
    if (base % alignment || window->size < DUMP_PAGE)
        return false;
    uint64_t arena = word_in(window->bytes, word), previous = word_in(window->bytes + word, word);
    uint64_t size = word_in(window->bytes + 2 * word, word), info_size = arena % alignment;
    if ((info_size != 4 * word && info_size != 6 * word) || previous % alignment || !size ||
        size % DUMP_PAGE || size > alignment || base + size < base ||
        (arena - info_size == base) != !previous)
        return false;
    *region = (Region){base, .end = base + size, .word = (uint8_t)word,
                       .alignment = word == 4 && info_size == 4 * word ? 8 : block_alignment(arch)};
    uint64_t start = previous ? base + info_size : arena_end_in(window, arena, arch, region);
    region->start = first_chunk_from(start, region);
    return start != 0;
}

static bool list_arenas(GlibcHeap *heap, uint64_t main)
{
    Dump *dump = heap->process->dump;
    uint64_t word = dump->arch->word, arena = main;
    heap->arenas.count = 0;
    do {
        if (heap->arenas.count == ARENAS_MAX || !VEC_PUSH(&heap->arenas, arena))
            return false;
        arena = dump_peek_word(dump, arena + next_offset(heap->layout));
    } while (arena != main && arena &&
             dump_peek_word(dump, arena - arena % arena_heap_alignment(word)) == arena);
    return arena == main && VEC_SORT(&heap->arenas);
}

static bool try_last_bin(GlibcHeap *heap, uint64_t bin)
{
    for (heap->layout = LAYOUTS; heap->layout < LAYOUTS + COUNT_OF(LAYOUTS); heap->layout++) {
        uint64_t main = bin - last_bin_offset(heap->layout), word = heap->layout->word;
        if (suits(heap->layout, heap->process->dump->arch) && list_arenas(heap, main)) {
            heap->main_arena = (Range){main, main + next_offset(heap->layout) + 2 * word};
            return true;
        }
    }
    return false;
}

/* Downwards, so that the first empty bin is the last one. */
static bool search_segment(GlibcHeap *heap, const Segment *segment, int64_t *budget)
{
    Dump *dump = heap->process->dump;
    size_t word = dump->arch->word;
    uint8_t page[DUMP_PAGE + 8];
    for (uint64_t left = segment->stored / DUMP_PAGE; left-- && (*budget -= DUMP_PAGE) > 0;) {
        uint64_t start = segment->start + left * DUMP_PAGE;
        size_t size = dump_peek(dump, start, page, DUMP_PAGE + word) / word * word;
        for (; size >= 2 * word && *budget > 0; size -= word) {
            uint64_t at = size - 2 * word;
            if (!is_empty_bin(page + at, start + at, word))
                continue;
            if (try_last_bin(heap, start + at))
                return true;
            *budget -= DATA_MAX / 8 / BINS;
        }
    }
    return false;
}

/* main_arena has an initialiser, so it lies in .data. Without its header, a library is known only
 * as far as its dynamic section, which .data follows. */
static bool find_main_arena(GlibcHeap *heap)
{
    const Dump *dump = heap->process->dump;
    const Module *libc = heap->libc;
    int64_t budget = DATA_MAX;
    int beyond = 0;
    SEGMENTS_FROM (segment, dump, libc->start) {
        if (segment->start >= libc->end && (libc->image || beyond++ == 2))
            break;
        if (segment->end > libc->start && (segment->flags & PF_W) &&
            (!dump->mappings.count || dump_mapping_at(dump, segment->start)) &&
            search_segment(heap, segment, &budget))
            return true;
    }
    return false;
}

static bool may_start_main_heap(Dump *dump, const Region *region)
{

    Chunk first = {region->start, {0, dump_peek_word(dump, region->start + region->word)}};
    return region->start <= region->top && region->top < region->end &&
           region->end - region->top >= 4 * (uint64_t)region->word &&
           dump_is_writable(dump, region->start) &&
           chunk_shape(region, &first, &(Chunk){0}) != CHUNK_IMPOSSIBLE;
}

/* The brk heap ends where its top chunk does. That chunk's size may have been overwritten, and may
 * be costly to read in a compressed core, so the segment's end serves where it fits. */
static uint64_t add_main_region(GlibcHeap *heap, Region region, uint64_t size)
{
    Dump *dump = heap->process->dump;
    const Segment *segment = dump_segment_at(dump, region.top);
    if (!segment)
        return 0;
    region.end = segment->end;
    if (size != segment->end - segment->start) {
        Chunk top = {region.top, {0, dump_peek_word(dump, region.top + region.word)}};
        if (chunk_shape(&region, &top, NULL) == CHUNK_LAST &&
            dump_segment_at(dump, chunk_end(&top) - 1))
            region.end = chunk_end(&top);
    }
    region.start = first_chunk_from(region.end - size, &region);
    region.base = region.start - region.start % region.alignment;
    return may_start_main_heap(dump, &region) && VEC_PUSH(&heap->regions, region) ? size : 0;
}

static uint64_t add_arena_regions(GlibcHeap *heap, uint64_t arena, Region last, uint64_t size)
{
    Dump *dump = heap->process->dump;
    uint8_t page[DUMP_PAGE];
    uint64_t found = 0, base = last.top - last.top % arena_heap_alignment(last.word);
    for (Region region; base && found < size && heap->regions.count < REGIONS_MAX;
         base = word_in(page + last.word, last.word)) {
        Window window = {base, page, dump_peek(dump, base, page, sizeof page)};
        if (!arena_heap_at(&window, dump->arch, &region) || word_in(page, last.word) != arena)
            break;
        region.top = found ? 0 : last.top;
        region.is_locked = last.is_locked;
        if (!found && (last.top < region.start || last.top + 4 * (uint64_t)last.word > region.end))
            break;
        if (!VEC_PUSH(&heap->regions, region))
            break;
        found += region.end - base;
    }
    return min_u64(found, size);
}

static void add_regions(GlibcHeap *heap, uint64_t arena)
{
    Dump *dump = heap->process->dump;
    const ArenaLayout *layout = heap->layout;
    uint32_t lock_and_flags[2] = {0};
    dump_peek(dump, arena, lock_and_flags, sizeof lock_and_flags);
    uint64_t after_next_free =
        dump_peek_word(dump, arena + next_offset(layout) + 2 * (uint64_t)layout->word);
    uint64_t size = dump_peek_word(dump, arena + size_offset(layout, after_next_free));
    Region region = {.top = dump_peek_word(dump, arena + layout->top),
                     .word = layout->word,
                     .alignment = layout->alignment,
                     .is_main = arena == heap->main_arena.start,
                     .is_locked = lock_and_flags[0] != 0};
    /* Once brk has failed, the main arena goes on in mappings of which it keeps no list. */
    uint64_t found = !region.is_main ? add_arena_regions(heap, arena, region, size)
                     : lock_and_flags[1] & NON_CONTIGUOUS ? 0
                                                          : add_main_region(heap, region, size);
    heap->size += size;
    heap->unlocated += size - found;
}

static bool regions_overlap(const Regions *regions)
{
    for (size_t i = 1; i < regions->count; i++) {
        if (regions->items[i].base < regions->items[i - 1].end)
            return true;
    }
    return false;
}

bool glibc_heap_find(GlibcHeap *heap, Process *process)
{
    const Dump *dump = process->dump;
    *heap = (GlibcHeap){process, find_glibc(dump)};
    if (!heap->libc || !find_main_arena(heap))
        return false;
    VEC_EACH (arena, &heap->arenas)
        add_regions(heap, *arena);
    return VEC_SORT(&heap->regions) && !regions_overlap(&heap->regions);
}

void glibc_heap_free(GlibcHeap *heap)
{
    VEC_FREE(&heap->arenas);
    VEC_FREE(&heap->regions);
    VEC_FREE(&heap->caches);
}

const Region *region_at(const GlibcHeap *heap, uint64_t address)
{
    const Region *region = VEC_FLOOR(&heap->regions, address);
    return region && address >= region->start && address < region->end ? region : NULL;
}

/* A process with one thread takes no locks. A fault inside malloc shows that the damage was there
 * before. Blocked signals may mean a handler, such as a watchdog's, that has interrupted malloc. */
bool region_is_busy(const GlibcHeap *heap, const Region *region)
{
    const Dump *dump = heap->process->dump;
    int signal = dump->signal.number;
    bool faulted = signal == SIGSEGV || signal == SIGBUS;
    if (!region->is_locked && dump->threads.count > 1)
        return false;
    if (!heap->is_own_crash && !faulted && dump->threads.items[0].blocked_signals)
        return true;
    for (size_t i = faulted; i < dump->threads.count; i++) {
        const Registers *registers = &dump->threads.items[i].registers;
        if (dump_module_at(dump, registers->pc) == heap->libc &&
            !in_system_call(heap->process, registers))
            return true;
    }
    return false;
}
