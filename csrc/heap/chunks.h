/* glibc's chunks. Each is a header of two words and then a block, which is what malloc returns. A
 * block's last word is also the first of the next header, and holds its size once it is free. */
#pragma once

#include "base/reader.h"
#include "base/vec.h"

enum { PREVIOUS_IN_USE = 1, IS_MAPPED = 2, NON_MAIN_ARENA = 4, CHUNK_FLAGS = 7 };
enum { PAGE_LEAST = 4096 };

/* A run of chunks that follow each other: the brk heap, or one heap of another arena. */
typedef struct {
    uint64_t base;       /* where glibc's own records before the first chunk start */
    uint64_t start, end; /* from the first chunk on */
    uint64_t top;        /* the chunk that holds the unused rest, or 0 */
    uint8_t word, alignment;
    bool is_main, is_locked;
} Region;
typedef VEC(Region) Regions;

/* The four words at a chunk's address. */
typedef struct {
    uint64_t previous_size, size_and_flags, first, second;
} Header;

typedef struct {
    uint64_t address; /* of its header; 0 for none */
    Header header;
} Chunk;

typedef enum {
    CHUNK_SOUND,
    CHUNK_LAST,  /* the top chunk, or the marker that ends a full heap */
    CHUNK_FENCE, /* memory that someone else took with sbrk follows */
    CHUNK_IMPOSSIBLE,
} ChunkShape;

static inline uint64_t word_in(const uint8_t *bytes, unsigned word)
{
    uint64_t wide;
    uint32_t narrow;
    if (word == sizeof wide)
        return memcpy(&wide, bytes, sizeof wide), wide;
    return memcpy(&narrow, bytes, sizeof narrow), narrow;
}

static inline Header header_in(const uint8_t *bytes, size_t word)
{
    return (Header){word_in(bytes, word), word_in(bytes + word, word),
                    word_in(bytes + 2 * word, word), word_in(bytes + 3 * word, word)};
}

static inline uint64_t chunk_size(const Chunk *chunk)
{
    return chunk->header.size_and_flags & ~(uint64_t)CHUNK_FLAGS;
}

static inline uint64_t chunk_end(const Chunk *chunk)
{
    return chunk->address + chunk_size(chunk);
}

static inline bool follows_free_chunk(const Chunk *chunk)
{
    return !(chunk->header.size_and_flags & PREVIOUS_IN_USE);
}

/* `previous` is NULL if it is not known. */
static inline ChunkShape chunk_shape(const Region *region, const Chunk *chunk,
                                     const Chunk *previous)
{
    uint64_t size = chunk_size(chunk), room = region->end - chunk->address;
    uint64_t flags = chunk->header.size_and_flags & CHUNK_FLAGS, word = region->word;
    /* A thread may be between moving the break and noting the new size. */
    if (chunk->address == region->top)
        return flags == PREVIOUS_IN_USE && size && chunk_end(chunk) % PAGE_LEAST == 0
                   ? CHUNK_LAST
                   : CHUNK_IMPOSSIBLE;
    if (size > room || (flags & (region->is_main ? IS_MAPPED | NON_MAIN_ARENA : IS_MAPPED)) ||
        (previous && follows_free_chunk(chunk) &&
         (!previous->address || chunk->header.previous_size != chunk_size(previous))))
        return CHUNK_IMPOSSIBLE;
    if (room - size <= region->alignment)
        return region->top ? CHUNK_IMPOSSIBLE : CHUNK_LAST;
    if (size == 2 * word && region->is_main && chunk->header.second == (size | PREVIOUS_IN_USE))
        return CHUNK_FENCE;
    bool passes_top = region->top && chunk_end(chunk) > region->top;
    return size < 4 * word || (size & (region->alignment - 1U)) || passes_top ? CHUNK_IMPOSSIBLE
                                                                              : CHUNK_SOUND;
}

/* Bytes of the process that are at hand. */
typedef struct {
    uint64_t address;
    const uint8_t *bytes;
    size_t size;
} Window;

static inline bool chunk_in(const Window *window, uint64_t address, size_t word, Chunk *chunk)
{
    uint64_t skip = address - window->address;
    if (skip >= window->size || window->size - skip < 4 * word)
        return false;
    *chunk = (Chunk){address, header_in(window->bytes + skip, word)};
    return true;
}

/* Whether enough sound headers follow each other from `address` to rule out chance. */
bool starts_chain(const Region *region, const Window *window, uint64_t address);
/* The first such address from `from` on, or 0. This is how a walk goes on after damage. */
uint64_t find_chain(const Region *region, const Window *window, uint64_t from);

/* A large block is a mapping of its own. Returns that block if the page at the window's start is
 * the first of one that ends by `limit`; else an empty range. */
Range mapped_block_at(const Window *window, size_t word, uint64_t limit);

static inline uint64_t mapping_end(Range block)
{
    return block.end + -block.end % PAGE_LEAST;
}
