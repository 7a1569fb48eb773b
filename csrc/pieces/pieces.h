/* Reads a file of pieces: a store's, or a copy in the download cache, which has only the blocks
 * that were fetched. No block is used unless its checksum is right. */
#pragma once

#include "base/arena.h"
#include "base/vec.h"
#include "io/elf_headers.h"
#include "pieces/format.h"

typedef struct Pieces Pieces;

/* Writes these ranges of the server's file into the copy, or else calls pieces_fail. */
typedef void RangeFetcher(void *context, Pieces *pieces, const Ranges *ranges);

struct Pieces {
    const char *path;
    PiecesHeader header;
    BuildId id;
    PiecePart *parts;
    PieceBlock *blocks;
    uint64_t *places;  /* of each block in the file, and of the last one's end */
    unsigned *fetches; /* so far, for each part */
    bool is_copy;
    RangeFetcher *fetch; /* may be NULL */
    void *fetch_context;
    /* After the first failure nothing more is read. `cause` may be NULL, as in a Failure. */
    struct {
        const char *place, *cause;
        bool may_pass;
    } failure;
    Reader mapping;
    struct ZSTD_DCtx_s *decoder;
    Arena arena;
};

/* NULL unless its header and tables are sound and of this version. A store's must also be whole. */
Pieces *pieces_open(const char *path, bool is_copy);
void pieces_close(Pieces *pieces);

static inline void close_pieces_at(Pieces **pieces)
{
    pieces_close(*pieces);
}

/* NULL if there is none. */
const PiecePart *pieces_part(const Pieces *pieces, PartKind kind, size_t section);
/* The sum of the sizes of its blocks. */
uint64_t pieces_part_size(const Pieces *pieces, const PiecePart *part);

/* Whether it is here, with the right checksum. */
bool pieces_has_block(const Pieces *pieces, size_t block);
/* Fetches those of the blocks that are not here yet, in one round trip. */
void pieces_prefetch(Pieces *pieces, const Addresses *blocks);
/* `to` has room for the block's size. False after a failure. */
MUST_USE bool pieces_read(Pieces *pieces, size_t block, void *to);

void pieces_fail(Pieces *pieces, const char *place, const char *cause, bool may_pass);
/* For content that makes no sense. A copy is deleted, so that the next report fetches it anew. */
void pieces_note_damage(Pieces *pieces);

/* For the header's `checksum`. */
uint32_t pieces_head_checksum(const PiecesHeader *header, const PiecePart *parts,
                              const PieceBlock *blocks);
