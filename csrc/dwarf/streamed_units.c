#include "dwarf/streamed_units.h"

#include <libdeflate.h>

#include "base/map.h"
#include "io/inflate.h"

enum {
    CHUNK = 192 << 10, /* with the window and the tables, it stays in the processor's cache */
    MARK_SPACING = 512 << 10,
    LEAST_BLOCK = 128 << 10, /* small units are inflated together */
    ROOT_ROOM = 2048,        /* for a unit's header and root entry, which libdw reads at any time */
    RELEASE_SPACING = 2 << 20,
    ZLIB_HEADER = 2,
};

/* A place to resume from. */
typedef struct {
    uint64_t offset, bit;
    uint8_t window[INFLATE_WINDOW];
} Mark;

typedef struct {
    ElfFile *file;
    Inflater inflater;
    uint64_t offset; /* in the section, of what comes next */
    size_t held;     /* in the buffer */
    uint64_t released_bit;
    uint8_t buffer[INFLATE_WINDOW + CHUNK + INFLATE_OVERRUN];
    size_t mark_count;
    Mark marks[];
} Stream;

/* What one step has inflated. */
typedef struct {
    InflateOutcome outcome;
    const uint8_t *bytes;
    uint64_t start, end;
} Chunk;

static void release_input(Stream *stream)
{
    const Inflater *inflater = &stream->inflater;
    uint64_t start = stream->released_bit / 8,
             end = min_u64(inflater->bit / 8, inflater->packed.size);
    /* The kernel also maps pages before the one that is read. */
    start -= min_u64(start, RELEASE_SPACING);
    elf_file_release_pages(stream->file, inflater->packed.bytes + start, end - min_u64(start, end));
    stream->released_bit = inflater->bit;
}

static Chunk advance(Stream *stream, uint64_t wanted_end)
{
    if (stream->held >= INFLATE_WINDOW + CHUNK) {
        memmove(stream->buffer, stream->buffer + stream->held - INFLATE_WINDOW, INFLATE_WINDOW);
        stream->held = INFLATE_WINDOW;
    }
    uint8_t *start = stream->buffer + stream->held, *out = start;
    size_t room = min_u64(INFLATE_WINDOW + CHUNK - stream->held, wanted_end - stream->offset);
    Chunk chunk = {inflater_step(&stream->inflater, stream->buffer, &out, start + room), start,
                   stream->offset};
    stream->held += (size_t)(out - start);
    chunk.end = stream->offset += (uint64_t)(out - start);
    if (stream->inflater.bit / 8 >= stream->released_bit / 8 + RELEASE_SPACING)
        release_input(stream);
    return chunk;
}

static void keep(SparseSection *section, const Chunk *chunk, Range wanted)
{
    uint64_t start = max_u64(chunk->start, wanted.start), end = min_u64(chunk->end, wanted.end);
    if (start < end)
        memcpy(section->bytes + start, chunk->bytes + (start - chunk->start), end - start);
}

static void resume(Stream *stream, const Mark *mark)
{
    inflater_start(&stream->inflater, stream->inflater.packed, mark->bit);
    stream->released_bit = mark->bit;
    stream->offset = mark->offset;
    stream->held = mark->offset ? INFLATE_WINDOW : 0;
    memcpy(stream->buffer, mark->window, stream->held);
}

static void fill_block(SparseSection *section, size_t block)
{
    Stream *stream = section->source;
    Range wanted = sparse_block_extent(section, block);
    const Mark *mark = floor_by_key(stream->marks, stream->mark_count, sizeof *mark, wanted.start);
    populate(section->bytes + wanted.start, wanted.end - wanted.start);
    /* The last step may have gone a little into this block. */
    Chunk chunk = {INFLATE_FULL, stream->buffer, stream->offset - stream->held, stream->offset};
    if (chunk.start <= wanted.start && mark->offset <= chunk.end)
        keep(section, &chunk, wanted);
    else
        resume(stream, mark);
    while (stream->offset < wanted.end && chunk.outcome <= INFLATE_BLOCK_END) {
        chunk = advance(stream, wanted.end);
        keep(section, &chunk, wanted);
    }
    release_input(stream);
    if (stream->offset < wanted.end)
        elf_file_note_damage(stream->file, "a compressed debug section cannot be unpacked");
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

static void add_mark(Stream *stream)
{
    Mark *mark = &stream->marks[stream->mark_count++];
    mark->offset = stream->offset;
    mark->bit = stream->inflater.bit;
    memcpy(mark->window, stream->buffer + stream->held - INFLATE_WINDOW, INFLATE_WINDOW);
}

static bool first_pass(Stream *stream, const Addresses *kept, SparseSection *section)
{
    Root root = {0, {0, min_u64(ROOT_ROOM, section->size)}, kept};
    uint32_t checksum = 1;
    Chunk chunk;
    do {
        chunk = advance(stream, UINT64_MAX);
        if (chunk.outcome == INFLATE_DAMAGED || chunk.end > section->size)
            return false;
        checksum = libdeflate_adler32(checksum, chunk.bytes, chunk.end - chunk.start);
        keep_roots(section, &chunk, &root);
        keep_filled_blocks(section, &chunk);
        if (chunk.outcome == INFLATE_BLOCK_END &&
            chunk.end >= stream->marks[stream->mark_count - 1].offset + MARK_SPACING)
            add_mark(stream);
    } while (chunk.outcome != INFLATE_STREAM_END);
    Reader trailer = stream->inflater.packed;
    uint64_t stated = read_uint_at(&trailer, (stream->inflater.bit + 7) / 8, sizeof checksum);
    release_input(stream);
    return chunk.end == section->size && !trailer.failed && stated == __builtin_bswap32(checksum);
}

void *stream_units(ElfFile *file, Reader zlib_stream, const Addresses *kept, SparseSection *section)
{
    size_t marks = section->size / MARK_SPACING + 1;
    AUTO_FREE Stream *stream = allocated(calloc(1, sizeof *stream + marks * sizeof(Mark)));
    add_block(section, 0, kept);
    if (!stream || !section->blocks.count)
        return NULL;
    stream->file = file;
    stream->mark_count = 1;
    stream->marks[0].bit = (zlib_stream.position + ZLIB_HEADER) * 8;
    stream->inflater.packed = zlib_stream;
    resume(stream, stream->marks);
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
