#include "heap/lookup.h"

#include "base/text.h"
#include "heap/free_lists.h"

enum {
    WINDOW = 32 << 10,
    WALKED_BRIEFLY = 256 << 10,
    DAMAGE_MAX = 64,
};

/* Goes through a region's headers in order. */
typedef struct {
    GlibcHeap *heap;
    const Region *region;
    Trail trail;
    Window window;
    uint8_t bytes[WINDOW];
} Walker;

static bool read_chunk(Walker *walker, uint64_t address)
{
    Process *process = walker->heap->process;
    const Region *region = walker->region;
    if (chunk_in(&walker->window, address, region->word, &walker->trail.chunk))
        return true;
    if (address >= region->end ||
        !progress_tick(process->progress, "Walking the heap", address - region->start,
                       region->end - region->start))
        return false;
    walker->window = (Window){
        address, walker->bytes,
        dump_sweep(process->dump, address, walker->bytes, min_u64(WINDOW, region->end - address))};
    return chunk_in(&walker->window, address, region->word, &walker->trail.chunk);
}

/* A header that the dump lacks ends the walk, as a fence does. */
static ChunkShape step(Walker *walker, uint64_t address)
{
    trail_advance(&walker->trail);
    return read_chunk(walker, address)
               ? chunk_shape(walker->region, &walker->trail.chunk, &walker->trail.previous)
               : CHUNK_FENCE;
}

typedef struct {
    Dump *dump;
    uint64_t block;
    bool found;
} Search;

static bool read_member(void *context, Extent *extent)
{
    Dump *dump = ((Search *)context)->dump;
    size_t word = dump->arch->word;
    uint8_t bytes[32];
    uint64_t address = extent->address - 2 * word;
    if (dump_peek(dump, address, bytes, 4 * word) != 4 * word)
        return false;
    *extent = extent_of(&(Chunk){address, header_in(bytes, word)}, word);
    return true;
}

static void compare_member(void *context, uint64_t block)
{
    Search *search = context;
    search->found |= block == search->block;
}

/* For a chunk that its neighbour's header does not call free. */
static HeapBlock judge_by_lists(GlibcHeap *heap, const Chunk *chunk)
{
    enum { LISTED_WORDS_MAX = 260 };
    Extent extent = extent_of(chunk, heap->layout->word);
    Search search = {heap->process->dump, extent.address};
    bool is_whole =
        walk_free_lists(heap, &(ListWalk){read_member, compare_member, &search, extent.size});
    if (search.found)
        return (HeapBlock){BLOCK_FREED, {extent.address, extent.size}};
    return is_whole || extent.size > LISTED_WORDS_MAX * (uint64_t)heap->layout->word
               ? (HeapBlock){BLOCK_IN_USE, extent}
               : (HeapBlock){0};
}

static Window window_over(Dump *dump, Range range, uint8_t *bytes)
{
    return (Window){range.start, bytes,
                    dump_peek(dump, range.start, bytes, range.end - range.start)};
}

/* Free chunks are merged, and the headers of the later ones stay behind. Only without any is the
 * size that of the block that was freed. */
static HeapBlock judge_binned(Walker *walker, Chunk chunk)
{
    const Region *region = walker->region;
    uint64_t word = region->word, end = chunk_end(&chunk);
    HeapBlock block = {BLOCK_FREED, {chunk.address + 2 * word}};
    if (chunk_size(&chunk) > WINDOW - 4 * word)
        return block;
    Window window = window_over(walker->heap->process->dump, (Range){chunk.address, end + 4 * word},
                                walker->bytes);
    Chunk inner;
    for (uint64_t at = chunk.address + 4 * word; at < end; at += region->alignment) {
        if (!chunk_in(&window, at, word, &inner) ||
            (chunk_shape(region, &inner, NULL) == CHUNK_SOUND && chunk_end(&inner) <= end))
            return block;
    }
    block.extent.size = chunk_size(&chunk) - word;
    return block;
}

/* The top chunk also holds memory that was never handed out. A block that was merged into it has
 * left its header behind, or its data if the top chunk now starts there. */
static HeapBlock judge_in_top(Walker *walker, uint64_t address)
{
    const Region *region = walker->region;
    uint64_t word = region->word, start = address - 2 * word;
    Chunk chunk;
    Window window =
        window_over(walker->heap->process->dump, (Range){start, start + 4 * word}, walker->bytes);
    if (start < region->top || address % region->alignment ||
        !chunk_in(&window, start, word, &chunk))
        return (HeapBlock){0};
    bool was_used = start == region->top ? chunk.header.first || chunk.header.second
                                         : chunk_size(&chunk) >= 4 * word &&
                                               chunk_size(&chunk) < region->end - region->start &&
                                               !(chunk.header.size_and_flags & IS_MAPPED) &&
                                               (chunk_size(&chunk) % region->alignment == 0 ||
                                                chunk_end(&chunk) % DUMP_PAGE == 0);
    return was_used ? (HeapBlock){BLOCK_FREED, {address}} : (HeapBlock){0};
}

/* Walks until the chunk after the one with `address`, since that tells whether this one is free. */
static HeapBlock walk_to(Walker *walker, uint64_t address)
{
    const Region *region = walker->region;
    Trail *trail = &walker->trail;
    uint64_t word = region->word, next = region->start, resumed = 0;
    for (int damaged = 0; damaged < DAMAGE_MAX;) {
        ChunkShape shape = step(walker, next);
        if (shape == CHUNK_FENCE)
            break;
        if (shape == CHUNK_IMPOSSIBLE) {
            HeapBlock damage = judge_header_damage(walker->heap, region, trail, &resumed);
            if (!resumed || address < resumed + word)
                return resumed || address <= next + 2 * word ? damage : (HeapBlock){0};
            *trail = (Trail){0};
            next = resumed;
            damaged++;
        } else if (address < next + word) {
            const Chunk *chunk = &trail->previous;
            /* A chain that was found by a search may start with a stale header. */
            if (!chunk->address || address < chunk->address + 2 * word ||
                (chunk->address == resumed && address != resumed + 2 * word))
                break;
            return follows_free_chunk(&trail->chunk) ? judge_binned(walker, *chunk)
                                                     : judge_by_lists(walker->heap, chunk);
        } else if (shape == CHUNK_LAST) {
            return region->top ? judge_in_top(walker, address) : (HeapBlock){0};
        } else {
            next = chunk_end(&trail->chunk);
        }
    }
    return (HeapBlock){0};
}

/* The chunk around `address`, if it and those after it look sound and it does not look free. Old
 * headers inside a block can look the same, so this is no proof. */
static bool looks_untroubled(Walker *walker, uint64_t address, Chunk *chunk)
{
    const Region *region = walker->region;
    uint64_t word = region->word, last = address - address % region->alignment - 2 * word;
    Range near = {last - WINDOW / 4, min_u64(last + WINDOW / 4 * 3, region->end)};
    Window window = window_over(walker->heap->process->dump, near, walker->bytes);
    for (uint64_t at = last; chunk_in(&window, at, word, chunk); at -= region->alignment) {
        Chunk next;
        if (chunk_shape(region, chunk, NULL) != CHUNK_SOUND || chunk_end(chunk) + word <= address)
            continue;
        return chunk_in(&window, chunk_end(chunk), word, &next) && !follows_free_chunk(&next) &&
               starts_chain(region, &window, next.address);
    }
    return false;
}

/* Following the lists reads all over the heap, so first see whether the block starts with a link.
 * Links are plain up to 2.31, whose file has the version in its name unless it is linked
 * statically. */
static bool may_be_listed(const GlibcHeap *heap, const Chunk *chunk)
{
    uint64_t plain = chunk->header.first;
    uint64_t link = mangle_link(chunk->address + 2 * (uint64_t)heap->layout->word, plain);
    return !link || region_at(heap, link) ||
           (!starts_with(heap->libc->name, "libc.so") && (!plain || region_at(heap, plain)));
}

static HeapBlock find_mapped_block(GlibcHeap *heap, uint64_t address, Effort effort)
{
    Dump *dump = heap->process->dump;
    const Segment *segment = dump_segment_at(dump, address);
    uint64_t page = effort == LOOK_FULLY ? segment->start : address - address % DUMP_PAGE;
    if (effort == LOOK_BRIEFLY && address - page != 16)
        return (HeapBlock){0};
    uint8_t bytes[32];
    while (page <= address && dump_sweep(dump, page, bytes, sizeof bytes) == sizeof bytes) {
        const Region *region = VEC_FLOOR(&heap->regions, page);
        size_t word = dump->arch->word;
        Range block =
            region && page < region->end
                ? (Range){0}
                : mapped_block_at(&(Window){page, bytes, sizeof bytes}, word, segment->end);
        if (address >= block.start && address < block.end)
            return (HeapBlock){BLOCK_IN_USE,
                               {block.start, block.end - block.start,
                                word_in(bytes + (block.start - page), word)}};
        page = mapping_end(block) ?: page + DUMP_PAGE;
    }
    return (HeapBlock){0};
}

bool may_be_in_heap(const Dump *dump, uint64_t address)
{
    const Segment *segment = dump_segment_at(dump, address);
    return segment && (segment->flags & PF_W) && address - segment->start < segment->stored &&
           !dump_mapping_at(dump, address);
}

HeapBlock heap_block_at(GlibcHeap *heap, uint64_t address, Effort effort)
{
    if (!may_be_in_heap(heap->process->dump, address))
        return (HeapBlock){0};
    const Region *region = region_at(heap, address);
    if (!region)
        return find_mapped_block(heap, address, effort);
    Walker walker = {heap, region};
    Chunk chunk;
    if (effort == LOOK_BRIEFLY && address - region->start > WALKED_BRIEFLY &&
        (!region->top || address < region->top) && looks_untroubled(&walker, address, &chunk)) {
        HeapBlock listed =
            may_be_listed(heap, &chunk) ? judge_by_lists(heap, &chunk) : (HeapBlock){0};
        return listed.state == BLOCK_FREED ? listed : (HeapBlock){0};
    }
    return walk_to(&walker, address);
}

void find_region_damage(GlibcHeap *heap, const Region *region, HeapBlocks *damage)
{
    Walker walker = {heap, region};
    const Chunk *chunk = &walker.trail.chunk, *previous = &walker.trail.previous;
    ChunkShape shape = step(&walker, region->start);
    while (shape == CHUNK_SOUND && damage->count < DAMAGE_MAX) {
        shape = step(&walker, chunk_end(chunk));
        if (shape == CHUNK_SOUND && follows_free_chunk(chunk) &&
            has_bad_bin_links(heap->process->dump, previous))
            VEC_ADD(damage, bin_link_damage(heap, region, previous));
    }
    if (shape == CHUNK_IMPOSSIBLE)
        VEC_ADD(damage, judge_header_damage(heap, region, &walker.trail, &(uint64_t){0}));
}

void find_list_damage(GlibcHeap *heap, HeapBlocks *damage)
{
    Search search = {heap->process->dump};
    walk_free_lists(heap, &(ListWalk){read_member, compare_member, &search, .damage = damage});
}

bool may_be_mangled_link(const Dump *dump, uint64_t value)
{
    /* A list's last link is its own page number. Another leads to a block that is usually near. */
    return may_be_in_heap(dump, value << 12) ||
           may_be_in_heap(dump, value ^ value >> 12 ^ value >> 24 ^ value >> 36);
}

typedef struct {
    Search search; /* first, for read_member */
    uint64_t link;
    bool is_ambiguous;
} LinkSearch;

static void compare_link(void *context, uint64_t block)
{
    LinkSearch *links = context;
    if (dump_peek_word(links->search.dump, block) != links->link)
        return;
    links->is_ambiguous |= links->search.block && links->search.block != block;
    links->search.block = block;
}

HeapBlock freed_block_with_link(GlibcHeap *heap, uint64_t link)
{
    LinkSearch links = {{heap->process->dump}, link};
    walk_free_lists(heap, &(ListWalk){read_member, compare_link, &links});
    Extent extent = {links.search.block};
    if (!extent.address || links.is_ambiguous || heap->links != LINKS_MANGLED ||
        !read_member(&links, &extent))
        return (HeapBlock){0};
    uint64_t next = mangle_link(extent.address, link);
    return !next || region_at(heap, next) ? (HeapBlock){BLOCK_FREED, {extent.address, extent.size}}
                                          : (HeapBlock){0};
}

bool has_stale_header(const GlibcHeap *heap, uint64_t address)
{
    Dump *dump = heap->process->dump;
    const Region *region = region_at(heap, address);
    uint64_t word = heap->layout->word;
    Chunk chunk = {address - 2 * word, {.size_and_flags = dump_peek_word(dump, address - word)}};
    if (!region || address % region->alignment || chunk_shape(region, &chunk, NULL) != CHUNK_SOUND)
        return false;
    Chunk next = {
        chunk_end(&chunk),
        {dump_peek_word(dump, chunk_end(&chunk)), dump_peek_word(dump, chunk_end(&chunk) + word)}};
    return follows_free_chunk(&next) && next.header.previous_size > chunk_size(&chunk);
}
