/* A row is, in LEB128 numbers: the distance from the last row; how many outer frames it shares
 * with that, and how many follow; for each of those a mask of the fields that differ from the last
 * row's frame at that depth, and these fields; its twins; and its tail calls if they have changed.
 */
#include "dwarf/answer_table.h"

enum { FUNCTION = 1, FILE_NAME = 2, LINE = 4, FOLDER = 8, DECLARATION = 16 };
enum { NO_STRING, NEW_STRING, FIRST_KNOWN_STRING };
enum { BLOCK_MAX = 64 << 20 };

static void put_string(RowWriter *writer, const char *text)
{
    uintptr_t number = text ? (uintptr_t)map_get(&writer->numbers, (uintptr_t)text) : NO_STRING;
    text_append_leb128(&writer->block, number || !text ? number : NEW_STRING);
    if (number || !text)
        return;
    text_append(&writer->block, text, strlen(text) + 1);
    map_add(&writer->numbers, (uintptr_t)text,
            (void *)(FIRST_KNOWN_STRING + writer->string_count++));
}

/* Counted from the outermost. */
static SourceFrame frame_at(const Location *location, size_t depth)
{
    return location && depth < location->count ? location->frames[location->count - 1 - depth]
                                               : (SourceFrame){0};
}

static uint64_t declaration_of(SourceFrame frame)
{
    return (uint64_t)frame.first_line * 2 + frame.never_returns;
}

static unsigned differences(SourceFrame a, SourceFrame b)
{
    return (a.function != b.function) * FUNCTION | (a.file != b.file) * FILE_NAME |
           (a.line != b.line) * LINE | (a.folder != b.folder) * FOLDER |
           (declaration_of(a) != declaration_of(b)) * DECLARATION;
}

static void put_frame(RowWriter *writer, SourceFrame frame, SourceFrame last)
{
    unsigned mask = differences(frame, last);
    text_append_leb128(&writer->block, mask);
    if (mask & FUNCTION)
        put_string(writer, frame.function);
    if (mask & FILE_NAME)
        put_string(writer, frame.file);
    if (mask & LINE)
        text_append_leb128(&writer->block, frame.line);
    if (mask & FOLDER)
        put_string(writer, frame.folder);
    if (mask & DECLARATION)
        text_append_leb128(&writer->block, declaration_of(frame));
}

static void put_twins(RowWriter *writer, const char *const *twins)
{
    size_t count = 0;
    while (twins && twins[count])
        count++;
    text_append_leb128(&writer->block, twins ? count + 1 : 0);
    for (size_t i = 0; i < count; i++)
        put_string(writer, twins[i]);
}

void row_writer_add(RowWriter *writer, uint64_t offset, const Location *location,
                    const Text *tail_calls)
{
    const Location *last = writer->location;
    size_t shared = 0;
    while (last && shared < min_u64(location->count, last->count) &&
           !differences(frame_at(location, shared), frame_at(last, shared)))
        shared++;
    bool same_calls =
        tail_calls->size == writer->tail_calls.size &&
        !memcmp(text_string(tail_calls), text_string(&writer->tail_calls), tail_calls->size);
    if (last && shared == location->count && shared == last->count && same_calls &&
        !location->twins && !last->twins)
        return;
    if (!last)
        writer->first_offset = writer->offset = offset;
    text_append_leb128(&writer->block, offset - writer->offset);
    text_append_leb128(&writer->block, shared);
    text_append_leb128(&writer->block, location->count - shared);
    for (size_t depth = shared; depth < location->count; depth++)
        put_frame(writer, frame_at(location, depth), frame_at(last, depth));
    put_twins(writer, location->twins);
    text_append_leb128(&writer->block, same_calls ? 0 : tail_calls->size + 1);
    if (!same_calls) {
        text_append(&writer->block, text_string(tail_calls), tail_calls->size);
        text_truncate(&writer->tail_calls, 0);
        text_append(&writer->tail_calls, text_string(tail_calls), tail_calls->size);
    }
    writer->offset = offset;
    writer->location = location;
}

void row_writer_free(RowWriter *writer)
{
    free(writer->block.bytes);
    free(writer->tail_calls.bytes);
    map_free(&writer->numbers);
    *writer = (RowWriter){0};
}

static uint64_t take_number(RowReader *reader)
{
    return read_leb128(&reader->rows, false);
}

static const char *take_string(RowReader *reader)
{
    uint64_t number = take_number(reader);
    if (number == NO_STRING)
        return NULL;
    if (number == NEW_STRING) {
        const char *text = read_string(&reader->rows);
        reader->rows.failed |= !VEC_PUSH(&reader->strings, text);
        return text;
    }
    reader->rows.failed |= number - FIRST_KNOWN_STRING >= reader->strings.count;
    return reader->rows.failed ? NULL : reader->strings.items[number - FIRST_KNOWN_STRING];
}

static void take_frame(RowReader *reader, SourceFrame *frame)
{
    uint64_t mask = take_number(reader);
    if (mask & FUNCTION)
        frame->function = take_string(reader);
    if (mask & FILE_NAME)
        frame->file = take_string(reader);
    if (mask & LINE)
        frame->line = (uint32_t)take_number(reader);
    if (mask & FOLDER)
        frame->folder = take_string(reader);
    if (mask & DECLARATION) {
        uint64_t declaration = take_number(reader);
        frame->first_line = (uint32_t)(declaration / 2);
        frame->never_returns = declaration % 2;
    }
}

static bool take_row(RowReader *reader)
{
    enum { DEPTH_MAX = 1024 };
    reader->offset += take_number(reader);
    uint64_t depth = take_number(reader), count = depth + take_number(reader);
    if (depth > reader->frames.count || count < depth || !count || count > DEPTH_MAX)
        return false;
    for (; depth < count; depth++) {
        if (depth == reader->frames.count && !VEC_PUSH(&reader->frames, (SourceFrame){0}))
            return false;
        take_frame(reader, &reader->frames.items[depth]);
    }
    reader->frames.count = count;
    uint64_t twins = take_number(reader);
    if (twins > COUNT_OF(reader->twins))
        return false;
    reader->has_twins = twins;
    for (size_t i = 0; i < twins; i++)
        reader->twins[i] = i + 1 < twins ? take_string(reader) : NULL;
    uint64_t calls = take_number(reader);
    if (calls)
        reader->tail_calls = reader_over(read_bytes(&reader->rows, calls - 1), calls - 1);
    return !reader->rows.failed;
}

const PiecePart *answer_table_of(const Pieces *pieces, uint64_t link_base)
{
    const PiecePart *table = pieces ? pieces_part(pieces, PART_ANSWERS, 0) : NULL;
    return table && !pieces->blocks[table->first_block].key &&
                   pieces->header.answers_version == ANSWERS_VERSION &&
                   pieces->header.link_base == link_base
               ? table
               : NULL;
}

static size_t block_for(const Pieces *pieces, const PiecePart *table, uint64_t offset)
{
    const PieceBlock *block = floor_by_key(pieces->blocks + table->first_block, table->block_count,
                                           sizeof *block, offset);
    return (size_t)(block - pieces->blocks);
}

void answer_table_prefetch(Pieces *pieces, const PiecePart *table, const Addresses *offsets)
{
    AUTO_VEC Addresses blocks = {0};
    VEC_EACH (offset, offsets) {
        size_t block = block_for(pieces, table, *offset);
        if (!blocks.count || *VEC_LAST(&blocks) != block)
            VEC_ADD(&blocks, block);
    }
    pieces_prefetch(pieces, &blocks);
}

static bool start_block(RowReader *reader, Pieces *pieces, size_t block, Arena *arena)
{
    size_t size = pieces->blocks[block].size;
    uint8_t *rows = map_get(&reader->blocks, block);
    if (!rows && (size > BLOCK_MAX || !(rows = arena_alloc(arena, size)) ||
                  !pieces_read(pieces, block, rows) || !map_put(&reader->blocks, block, rows)))
        return false;
    reader->block = block;
    reader->rows = reader_over(rows, size);
    reader->offset = pieces->blocks[block].key;
    reader->strings.count = reader->frames.count = 0;
    reader->tail_calls = (Reader){0};
    return take_row(reader);
}

static bool next_row_starts_by(const RowReader *reader, uint64_t offset)
{
    Reader rows = reader->rows;
    return reader_left(&rows) && read_leb128(&rows, false) <= offset - reader->offset;
}

bool row_reader_seek(RowReader *reader, Pieces *pieces, const PiecePart *table, uint64_t offset,
                     Arena *arena)
{
    size_t block = block_for(pieces, table, offset);
    bool is_ahead = reader->rows.bytes && block == reader->block && offset >= reader->offset;
    bool is_sound =
        !pieces->failure.place && (is_ahead || start_block(reader, pieces, block, arena));
    while (is_sound && next_row_starts_by(reader, offset))
        is_sound = take_row(reader);
    if (!is_sound)
        pieces_note_damage(pieces);
    return is_sound;
}

const Location *row_reader_location(const RowReader *reader, Arena *arena)
{
    Location *location = location_create((uint32_t)reader->frames.count, arena);
    for (size_t i = 0; location && i < location->count; i++)
        location->frames[i] = reader->frames.items[location->count - 1 - i];
    if (location && reader->has_twins)
        location->twins = arena_copy(arena, reader->twins, sizeof reader->twins);
    return location;
}

void row_reader_free(RowReader *reader)
{
    map_free(&reader->blocks);
    VEC_FREE(&reader->strings);
    VEC_FREE(&reader->frames);
}
