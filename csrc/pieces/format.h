/* The file that `symbols publish` puts beside a large debug file, so that a report can read only
 * what it needs. It has a header, a table of parts, a table of blocks, and then the blocks in the
 * order of that table. Each block is one zstd frame. Numbers are little-endian. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Below a build's folder. Every debuginfod server answers 404 for a source file that it lacks. */
#define PIECES_IN_STORE "source/.gdbext-pieces"
/* In the download cache, where libdebuginfod cleans away old files that start with "source". */
#define PIECES_IN_CACHE "source-pieces"
#define PIECES_MAGIC "gdbextPC"

enum { PIECES_VERSION = 1 };
enum { PIECES_FROM = 2 << 20 }; /* a smaller file is always read whole */

typedef struct {
    char magic[8];
    uint32_t version;
    uint32_t checksum; /* CRC-32 of the rest of the header, and of both tables */
    uint64_t size;
    uint64_t names_end, code_end;   /* where those parts end; the same if there is no code */
    uint64_t debug_size, code_size; /* of the files that it was made from */
    uint64_t layout;                /* a hash of the debug file's section headers */
    uint64_t link_base;             /* what the offsets of the answers count from */
    uint32_t answers_version;
    uint32_t part_count, block_count;
    uint8_t debug_has_code, unused[2];
    uint8_t id_size, id[64];
} PiecesHeader;

typedef enum {
    PART_NAMES, /* these two are outlines; see elf/outline.h */
    PART_CODE,
    PART_ANSWERS,        /* see dwarf/answer_table.h */
    PART_UNIT_ROOTS,     /* of .debug_info: an offset, a size and that many bytes for each unit */
    PART_WHOLE_SECTION,  /* a debug section that libdw reads without notice */
    PART_SPARSE_SECTION, /* one that is read a block at a time; see sparse.h */
} PartKind;

typedef struct {
    uint32_t kind;
    uint32_t section; /* its index in the debug file, or 0 */
    uint32_t first_block, block_count;
} PiecePart;

typedef struct {
    uint64_t key; /* where it starts in its file or section, or the first offset that it answers */
    uint32_t size, packed_size;
    uint32_t checksum; /* CRC-32 of the packed bytes */
    uint32_t unused;
} PieceBlock;

_Static_assert(sizeof(PiecesHeader) == 152 && sizeof(PieceBlock) == 24, "they have no padding");

static inline bool is_known_format(const PiecesHeader *header)
{
    return memcmp(header->magic, PIECES_MAGIC, sizeof header->magic) == 0 &&
           header->version == PIECES_VERSION;
}
