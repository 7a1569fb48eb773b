#include "heap/damage.h"

enum { SEARCHED = 128 << 10 };

static uint64_t chain_after(Dump *dump, const Region *region, uint64_t chunk)
{
    uint64_t from = chunk + 4 * (uint64_t)region->word;
    AUTO_FREE uint8_t *bytes = allocated(malloc(SEARCHED));
    if (!bytes || from >= region->end)
        return 0;
    Window window = {from, bytes,
                     dump_peek(dump, from, bytes, min_u64(SEARCHED, region->end - from))};
    return find_chain(region, &window, from);
}

/* The last byte of the block before a chunk. Pointers and counts leave it 0. */
static uint8_t byte_before(const Chunk *chunk, size_t word)
{
    return (uint8_t)(chunk->header.previous_size >> 8 * (word - 1));
}

/* An overrun can leave a size that is wrong but possible: one 'A' too many turns 0x21 into 0x41.
 * The walk then goes astray, and fails one step later in the middle of some block. */
HeapBlock judge_header_damage(const GlibcHeap *heap, const Region *region, const Trail *trail,
                              uint64_t *resume)
{
    Dump *dump = heap->process->dump;
    size_t word = region->word;
    const Chunk *bad = &trail->chunk, *previous = &trail->previous;
    bool is_top = bad->address == region->top;
    *resume = is_top ? 0 : chain_after(dump, region, bad->address);
    bool blames_previous = false, is_unsure = false;
    if (trail->earlier.address && !is_top) {
        uint64_t inner = chain_after(dump, region, previous->address);
        uint8_t fill = byte_before(previous, word);
        bool covers_chunks = inner && inner < bad->address;
        bool continues_fill = fill && fill == (uint8_t)previous->header.size_and_flags;
        bool is_blank = !bad->header.previous_size && !bad->header.size_and_flags;
        blames_previous = continues_fill && (covers_chunks || is_blank);
        is_unsure = !blames_previous &&
                    (covers_chunks || continues_fill || (fill && !byte_before(bad, word)));
        *resume = blames_previous ? inner : *resume;
    }
    return (HeapBlock){BLOCK_DAMAGED,
                       {(blames_previous ? previous : bad)->address + 2 * word},
                       DAMAGE_HEADER,
                       extent_of(blames_previous ? &trail->earlier : previous, word),
                       is_unsure || region_is_busy(heap, region)};
}

static bool may_be_bin_link(const Dump *dump, uint64_t link)
{
    return link % dump->arch->word == 0 && dump_is_writable(dump, link);
}

bool has_bad_bin_links(const Dump *dump, const Chunk *chunk)
{
    return !may_be_bin_link(dump, chunk->header.first) ||
           !may_be_bin_link(dump, chunk->header.second);
}

HeapBlock bin_link_damage(const GlibcHeap *heap, const Region *region, const Chunk *chunk)
{
    return (HeapBlock){BLOCK_DAMAGED,
                       {extent_of(chunk, region->word).address},
                       DAMAGE_LINK,
                       .is_unsure = region_is_busy(heap, region)};
}
