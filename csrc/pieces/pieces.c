#include "pieces/pieces.h"

#include <fcntl.h>
#include <libdeflate.h>
#include <sys/mman.h>
#include <zstd.h>

#include "io/files.h"

enum { PARTS_MAX = 64 };
/* A request costs about as much as this many bytes, so a smaller gap is fetched too. */
enum { GAP_MAX = 8 << 10 };
/* After this many round trips for one part, each one fetches twice as many blocks as the last. */
enum { EXACT_FETCHES = 12, DOUBLINGS_MAX = 24 };
static const uint64_t PART_MAX = (uint64_t)16 << 30;

static void unmap(Pieces *pieces)
{
    if (pieces->mapping.bytes)
        munmap((void *)pieces->mapping.bytes, pieces->mapping.size);
    pieces->mapping = (Reader){0};
}

/* A mapping stays whole when the store's file is replaced or pruned. */
static void map(Pieces *pieces)
{
    struct stat status;
    AUTO_CLOSE int fd = open_regular(AT_FDCWD, pieces->path, &status);
    unmap(pieces);
    if (fd < 0 || !status.st_size || (uint64_t)status.st_size != (size_t)status.st_size)
        return;
    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_SHARED, fd, 0);
    if (bytes == MAP_FAILED)
        attempt_fail_errno("map", pieces->path);
    else
        pieces->mapping = reader_over(bytes, (size_t)status.st_size);
}

uint32_t pieces_head_checksum(const PiecesHeader *header, const PiecePart *parts,
                              const PieceBlock *blocks)
{
    uint32_t sum =
        libdeflate_crc32(0, &header->size, sizeof *header - offsetof(PiecesHeader, size));
    sum = libdeflate_crc32(sum, parts, header->part_count * sizeof *parts);
    return libdeflate_crc32(sum, blocks, header->block_count * sizeof *blocks);
}

static void *copy_table(Reader *file, uint64_t size, Arena *arena)
{
    const uint8_t *table = read_bytes(file, size);
    return table && size ? arena_copy(arena, table, size) : NULL;
}

/* Its blocks ascend. Those of a section leave no gaps. */
static bool is_sound_part(const Pieces *pieces, const PiecePart *part)
{
    uint64_t end = 0;
    for (size_t i = 0; i < part->block_count; i++) {
        const PieceBlock *block = &pieces->blocks[part->first_block + i];
        if (!block->size || block->key < end || block->key > INT64_MAX ||
            (part->kind >= PART_UNIT_ROOTS && block->key != end))
            return false;
        end = block->key + (part->kind == PART_ANSWERS ? 1 : block->size);
    }
    return part->block_count && pieces_part_size(pieces, part) <= min_u64(PART_MAX, SIZE_MAX / 2);
}

static bool read_head(Pieces *pieces)
{
    PiecesHeader *header = &pieces->header;
    Reader file = pieces->mapping;
    const uint8_t *start = read_bytes(&file, sizeof *header);
    if (!start || !is_known_format(memcpy(header, start, sizeof *header)) ||
        header->part_count > PARTS_MAX || !build_id_set(&pieces->id, header->id, header->id_size))
        return false;
    Arena *arena = &pieces->arena;
    size_t count = header->block_count;
    if (!(pieces->parts = copy_table(&file, header->part_count * sizeof(PiecePart), arena)) ||
        !(pieces->blocks = copy_table(&file, (uint64_t)count * sizeof(PieceBlock), arena)) ||
        pieces_head_checksum(header, pieces->parts, pieces->blocks) != header->checksum ||
        !(pieces->places = arena_alloc(arena, (count + 1) * sizeof *pieces->places)) ||
        !(pieces->fetches = arena_alloc(arena, header->part_count * sizeof *pieces->fetches)))
        return false;
    pieces->places[0] = file.position;
    for (size_t i = 0; i < count; i++)
        pieces->places[i + 1] = pieces->places[i] + pieces->blocks[i].packed_size;
    size_t next = 0;
    for (const PiecePart *part = pieces->parts; part < pieces->parts + header->part_count; part++) {
        if (part->first_block != next || part->block_count > count - next ||
            !is_sound_part(pieces, part))
            return false;
        next += part->block_count;
    }
    return next == count && pieces->places[count] == header->size &&
           (pieces->is_copy || file.size == header->size);
}

Pieces *pieces_open(const char *path, bool is_copy)
{
    CLEANUP(close_pieces_at) Pieces *pieces = allocated(calloc(1, sizeof *pieces));
    if (!pieces || !(pieces->path = arena_strdup(&pieces->arena, path)))
        return NULL;
    pieces->is_copy = is_copy;
    map(pieces);
    return read_head(pieces) ? TAKE(pieces) : NULL;
}

void pieces_close(Pieces *pieces)
{
    if (!pieces)
        return;
    unmap(pieces);
    ZSTD_freeDCtx(pieces->decoder);
    arena_free(&pieces->arena);
    free(pieces);
}

const PiecePart *pieces_part(const Pieces *pieces, PartKind kind, size_t section)
{
    for (size_t i = 0; i < pieces->header.part_count; i++) {
        if (pieces->parts[i].kind == kind && pieces->parts[i].section == section)
            return &pieces->parts[i];
    }
    return NULL;
}

uint64_t pieces_part_size(const Pieces *pieces, const PiecePart *part)
{
    uint64_t size = 0;
    for (size_t i = 0; i < part->block_count; i++)
        size += pieces->blocks[part->first_block + i].size;
    return size;
}

void pieces_fail(Pieces *pieces, const char *place, const char *cause, bool may_pass)
{
    if (pieces->failure.place)
        return;
    pieces->failure.place = arena_strdup(&pieces->arena, place) ?: pieces->path;
    pieces->failure.cause = cause;
    pieces->failure.may_pass = may_pass;
}

void pieces_note_damage(Pieces *pieces)
{
    if (pieces->is_copy && pieces->path && !pieces->failure.place && !attempt_failed())
        unlink(pieces->path);
    pieces_fail(pieces, pieces->path, "a piece is damaged, or of another publication", false);
}

/* NULL if the block is not here, or not right. */
static const uint8_t *packed_bytes(const Pieces *pieces, size_t index)
{
    const PieceBlock *block = &pieces->blocks[index];
    Reader file = pieces->mapping;
    reader_seek(&file, pieces->places[index]);
    const uint8_t *bytes = read_bytes(&file, block->packed_size);
    return bytes && libdeflate_crc32(0, bytes, block->packed_size) == block->checksum ? bytes
                                                                                      : NULL;
}

bool pieces_has_block(const Pieces *pieces, size_t block)
{
    return packed_bytes(pieces, block) != NULL;
}

static const PiecePart *part_of(const Pieces *pieces, size_t block)
{
    const PiecePart *part = pieces->parts;
    while (block >= part->first_block + part->block_count)
        part++;
    return part;
}

/* Adds a block that is lacking, with as many neighbours as its part has earned. */
static void add_ranges(const Pieces *pieces, size_t block, Ranges *ranges)
{
    const PiecePart *part = part_of(pieces, block);
    unsigned fetches = pieces->fetches[part - pieces->parts];
    size_t width = (size_t)1 << min_u64(fetches - min_u64(fetches, EXACT_FETCHES), DOUBLINGS_MAX);
    size_t first = block - (block - part->first_block) % width;
    for (size_t i = first; i < first + width && i < part->first_block + part->block_count; i++) {
        if (i == block || !packed_bytes(pieces, i))
            VEC_ADD(ranges, (Range){pieces->places[i], pieces->places[i + 1] + GAP_MAX});
    }
}

void pieces_prefetch(Pieces *pieces, const Addresses *blocks)
{
    if (!pieces->is_copy || pieces->failure.place)
        return;
    AUTO_VEC Ranges ranges = {0};
    bool is_lacking[PARTS_MAX] = {0};
    VEC_EACH (block, blocks) {
        if (packed_bytes(pieces, *block))
            continue;
        add_ranges(pieces, *block, &ranges);
        is_lacking[part_of(pieces, *block) - pieces->parts] = true;
    }
    if (!ranges.count || !pieces->fetch || !ranges_merge(&ranges))
        return;
    VEC_EACH (range, &ranges)
        range->end -= GAP_MAX;
    for (size_t i = 0; i < pieces->header.part_count; i++)
        pieces->fetches[i] += is_lacking[i];
    pieces->fetch(pieces->fetch_context, pieces, &ranges);
    map(pieces);
    VEC_EACH (block, blocks) {
        if (!packed_bytes(pieces, *block))
            pieces_note_damage(pieces);
    }
}

bool pieces_read(Pieces *pieces, size_t block, void *to)
{
    const uint8_t *packed = packed_bytes(pieces, block);
    if (!packed) {
        pieces_prefetch(pieces, &(Addresses){&(uint64_t){block}, 1});
        packed = packed_bytes(pieces, block);
    }
    if (!pieces->decoder)
        pieces->decoder = allocated(ZSTD_createDCtx());
    size_t size = pieces->blocks[block].size;
    if (pieces->failure.place || !packed || !pieces->decoder ||
        ZSTD_decompressDCtx(pieces->decoder, to, size, packed, pieces->blocks[block].packed_size) !=
            size)
        pieces_note_damage(pieces);
    return !pieces->failure.place;
}
