/* The frames and tail calls of every offset of a build, which publishing works out once. A row
 * holds until the next one starts, and records only how it differs from the row before. Each block
 * of rows stands alone. */
#pragma once

#include "base/map.h"
#include "dwarf/answers.h"
#include "pieces/pieces.h"

/* Zeroed, it starts a block. The strings of its locations must outlive it. */
typedef struct {
    Text block;
    Map numbers; /* of its strings, by their addresses */
    size_t string_count;
    uint64_t first_offset, offset;
    const Location *location;
    Text tail_calls;
} RowWriter;

/* Offsets ascend. `tail_calls` is a record of answers.h, or empty. */
void row_writer_add(RowWriter *writer, uint64_t offset, const Location *location,
                    const Text *tail_calls);
void row_writer_free(RowWriter *writer);

/* The row that was read last. Zeroed, there is none. */
typedef struct {
    Map blocks; /* those that are unpacked, by their numbers */
    size_t block;
    Reader rows;
    uint64_t offset;
    Strings strings;
    VEC(SourceFrame) frames; /* outermost first */
    bool has_twins;
    const char *twins[TWINS_LISTED_MAX + 1];
    Reader tail_calls;
} RowReader;

/* NULL unless the pieces have answers that this version would give too. */
const PiecePart *answer_table_of(const Pieces *pieces, uint64_t link_base);
/* Fetches the blocks of these sorted offsets in one round trip. */
void answer_table_prefetch(Pieces *pieces, const PiecePart *table, const Addresses *offsets);
/* Goes to the offset's row, which is quickest in ascending order. False if the pieces fail.
 * The row's strings and its `tail_calls` live in the arena. */
MUST_USE bool row_reader_seek(RowReader *reader, Pieces *pieces, const PiecePart *table,
                              uint64_t offset, Arena *arena);
const Location *row_reader_location(const RowReader *reader, Arena *arena);
void row_reader_free(RowReader *reader);
