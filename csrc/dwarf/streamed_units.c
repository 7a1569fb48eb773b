#include "dwarf/streamed_units.h"

#include <isa-l/igzip_lib.h>

#include "base/map.h"

enum {
    CHUNK = 256 << 10, /* with the decoder's state, it stays in the processor's cache */
    MARK_SPACING = 1 << 20,
    LEAST_BLOCK = 128 << 10, /* small units are inflated together */
    ROOT_ROOM = 2048,        /* for a unit's header and root entry, which libdw reads at any time */
    RELEASE_SPACING = 2 << 20,
};

/* A place in the stream. ISA-L's state holds all of its history, so a copy can resume from there.
 */
typedef struct {
    uint64_t offset; /* in the section, of what comes next */
    struct inflate_state decoder;
} Mark;

typedef struct {
    ElfFile *file;
    Reader packed;
    Mark at;
    size_t released; /* how much of the input has been given back */
    uint8_t buffer[CHUNK];
    size_t mark_count;
    Mark marks[];
} Stream;

/* What one step has inflated. */
typedef struct {
    enum { CHUNK_MIDDLE, CHUNK_LAST, CHUNK_DAMAGED } kind;
    const uint8_t *bytes;
    uint64_t start, end;
} Chunk;

static size_t input_used(const Stream *stream)
{
    return (size_t)(stream->at.decoder.next_in - stream->packed.bytes);
}

static void release_input(Stream *stream)
{
    /* The kernel also maps pages before the one that is read. */
    size_t start = stream->released - min_u64(stream->released, RELEASE_SPACING);
    stream->released = input_used(stream);
    elf_file_release_pages(stream->file, stream->packed.bytes + start,
                           stream->released - min_u64(start, stream->released));
}

static Chunk advance(Stream *stream, uint64_t wanted_end)
{
    struct inflate_state *decoder = &stream->at.decoder;
    decoder->avail_in = (uint32_t)min_u64(stream->packed.size - input_used(stream), INT32_MAX);
    decoder->next_out = stream->buffer;
    decoder->avail_out = (uint32_t)min_u64(CHUNK, wanted_end - stream->at.offset);
    bool is_sound = isal_inflate(decoder) == ISAL_DECOMP_OK;
    Chunk chunk = {CHUNK_DAMAGED, stream->buffer, stream->at.offset, stream->at.offset};
    if (!is_sound)
        return chunk;
    chunk.end = stream->at.offset += (uint64_t)(decoder->next_out - stream->buffer);
    if (decoder->block_state == ISAL_BLOCK_FINISH) /* and the checksum is right */
        chunk.kind = CHUNK_LAST;
    else if (chunk.end > chunk.start)
        chunk.kind = CHUNK_MIDDLE;
    if (input_used(stream) >= stream->released + RELEASE_SPACING)
        release_input(stream);
    return chunk;
}

static void keep(SparseSection *section, const Chunk *chunk, Range wanted)
{
    uint64_t start = max_u64(chunk->start, wanted.start), end = min_u64(chunk->end, wanted.end);
    if (start < end)
        memcpy(section->bytes + start, chunk->bytes + (start - chunk->start), end - start);
}

static void fill_block(SparseSection *section, size_t block)
{
    Stream *stream = section->source;
    Range wanted = sparse_block_extent(section, block);
    const Mark *mark = floor_by_key(stream->marks, stream->mark_count, sizeof *mark, wanted.start);
    populate(section->bytes + wanted.start, wanted.end - wanted.start);
    if (stream->at.offset < mark->offset || stream->at.offset > wanted.start) {
        stream->at = *mark;
        stream->released = input_used(stream);
    }
    for (Chunk chunk = {0}; stream->at.offset < wanted.end && chunk.kind == CHUNK_MIDDLE;) {
        chunk = advance(stream, wanted.end);
        keep(section, &chunk, wanted);
    }
    release_input(stream);
    if (stream->at.offset < wanted.end) {
        stream->at.offset = UINT64_MAX; /* the next block starts from a mark */
        elf_file_note_damage(stream->file, "a compressed debug section cannot be unpacked");
    }
}

/* The unit whose start is being kept. */
typedef struct {
    uint64_t start;
    Range lacking;
    const Addresses *kept; /* the units that are kept whole */
} Root;

static bool has_any_in(const Addresses *sorted, uint64_t start, uint64_t size)
{
    const uint64_t *last = size ? VEC_FLOOR(sorted, start + size - 1) : NULL;
    return last && *last >= start;
}

static void add_block(SparseSection *section, uint64_t start, const Addresses *kept)
{
    VEC_ADD(&section->blocks, (SparseBlock){start, has_any_in(kept, start, LEAST_BLOCK)});
}

static void keep_filled_blocks(SparseSection *section, const Chunk *chunk)
{
    for (size_t i = section->blocks.count; i--;) {
        Range extent = sparse_block_extent(section, i);
        uint64_t start = max_u64(extent.start, chunk->start), end = min_u64(extent.end, chunk->end);
        if (section->blocks.items[i].is_filled && start < end) {
            populate(section->bytes + start, end - start);
            keep(section, chunk, extent);
            section->filled_size += end - start;
        }
        if (extent.start <= chunk->start)
            break;
    }
}

/* Where the next unit starts, or 0 if the length is wrong. */
static uint64_t next_unit(const SparseSection *section, uint64_t start)
{
    Reader units = reader_over(section->bytes, section->size);
    uint64_t length = read_uint_at(&units, start, 4);
    length = length == UINT32_MAX ? read_uint(&units, 8) : length;
    return length && read_bytes(&units, length) ? units.position : 0;
}

static void keep_roots(SparseSection *section, const Chunk *chunk, Root *root)
{
    while (root->start < section->size) {
        keep(section, chunk, root->lacking);
        if (chunk->end < root->lacking.end)
            return;
        uint64_t next = next_unit(section, root->start), copied = root->lacking.end;
        /* What follows a wrong length is all kept, for the reader to judge. */
        uint64_t end = next ? min_u64(next + ROOT_ROOM, section->size) : section->size;
        if (!next && copied == section->size)
            next = section->size;
        *root = (Root){next ?: root->start, {max_u64(next, copied), end}, root->kept};
        if (next < section->size && next >= VEC_LAST(&section->blocks)->start + LEAST_BLOCK)
            add_block(section, next, root->kept);
    }
}

static bool first_pass(Stream *stream, const Addresses *kept, SparseSection *section)
{
    Root root = {0, {0, min_u64(ROOT_ROOM, section->size)}, kept};
    Chunk chunk;
    do {
        if (stream->at.offset >= stream->mark_count * (uint64_t)MARK_SPACING)
            stream->marks[stream->mark_count++] = stream->at;
        chunk = advance(stream, UINT64_MAX);
        if (chunk.kind == CHUNK_DAMAGED || chunk.end > section->size)
            return false;
        keep_roots(section, &chunk, &root);
        keep_filled_blocks(section, &chunk);
    } while (chunk.kind != CHUNK_LAST);
    release_input(stream);
    return chunk.end == section->size;
}

void *stream_units(ElfFile *file, Reader zlib_stream, const Addresses *kept, SparseSection *section)
{
    size_t marks = section->size / MARK_SPACING + 1;
    AUTO_FREE Stream *stream = allocated(calloc(1, sizeof *stream + marks * sizeof(Mark)));
    add_block(section, 0, kept);
    if (!stream || !section->blocks.count)
        return NULL;
    stream->file = file;
    stream->packed = zlib_stream;
    isal_inflate_init(&stream->at.decoder);
    stream->at.decoder.crc_flag = ISAL_ZLIB;
    stream->at.decoder.next_in = (uint8_t *)zlib_stream.bytes + zlib_stream.position;
    section->fill = fill_block;
    section->source = stream;
    return first_pass(stream, kept, section) ? TAKE(stream) : NULL;
}

void guess_units(Reader aranges, uint64_t link_base, const Addresses *offsets, Addresses *units)
{
    enum { UNIT_FIELD = 2, FIRST_RANGE = 12 }; /* after the length */
    CLEANUP(map_free) Map claimed = {0};
    while (reader_left(&aranges) && !aranges.failed) {
        uint64_t length = read_uint(&aranges, 4);
        Reader set = reader_over(read_bytes(&aranges, length), length);
        uint64_t unit = read_uint_at(&set, UNIT_FIELD, 4), word = min_u64(read_uint(&set, 1), 8);
        for (reader_seek(&set, FIRST_RANGE); word && !set.failed;) {
            uint64_t start = read_uint(&set, word) - link_base, size = read_uint(&set, word);
            /* Every unit with a copy of an inline function claims it, and the first is read. */
            if (has_any_in(offsets, start, size) && !map_get(&claimed, start) &&
                map_put(&claimed, start, units))
                VEC_ADD(units, unit);
        }
    }
    if (!VEC_SORT(units))
        units->count = 0;
}
