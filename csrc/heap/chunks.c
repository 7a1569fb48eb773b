#include "heap/chunks.h"

enum { CHAIN_SURE = 16, CHAIN_LEAST = 4 };

bool starts_chain(const Region *region, const Window *window, uint64_t address)
{
    Chunk previous, chunk;
    for (int count = 0; count < CHAIN_SURE; count++) {
        if (!chunk_in(window, address, region->word, &chunk))
            return count >= CHAIN_LEAST;
        ChunkShape shape = chunk_shape(region, &chunk, count ? &previous : NULL);
        if (shape != CHUNK_SOUND)
            return shape == CHUNK_LAST;
        /* An array that is filled with 32 is a chain of free chunks, but those are always merged.
         */
        if (follows_free_chunk(&chunk) && (!count || follows_free_chunk(&previous)))
            return false;
        previous = chunk;
        address = chunk_end(&chunk);
    }
    return true;
}

uint64_t find_chain(const Region *region, const Window *window, uint64_t from)
{
    uint64_t end = min_u64(window->address + window->size, region->end);
    from += (region->start - from) & (region->alignment - 1U);
    for (uint64_t at = from; at < end && end - at >= 4 * (uint64_t)region->word;
         at += region->alignment) {
        if (starts_chain(region, window, at))
            return at;
    }
    return 0;
}

Range mapped_block_at(const Window *window, size_t word, uint64_t limit)
{
    enum { IN_HUGE_PAGES = 1 }; /* from 2.43 on */
    /* With 4-byte words, the chunk starts 8 bytes in so that the block is aligned to 16. */
    for (uint64_t skip = 0; skip + 2 * word <= 16; skip += 2 * word) {
        Chunk chunk;
        if (!chunk_in(window, window->address + skip, word, &chunk) ||
            (chunk.header.size_and_flags & CHUNK_FLAGS) != IS_MAPPED ||
            (chunk.header.previous_size & ~(uint64_t)IN_HUGE_PAGES) != skip ||
            chunk.address >= limit || chunk_size(&chunk) > limit - chunk.address)
            continue;
        /* From 2.43 on, the size leaves out the header. */
        uint64_t rest = -chunk_end(&chunk) % PAGE_LEAST, end = chunk_end(&chunk) + rest;
        if ((!rest || rest == 2 * word) && end > window->address && end <= limit)
            return (Range){chunk.address + 2 * word, end - rest / 2};
    }
    return (Range){0};
}
