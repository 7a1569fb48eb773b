/* The trace file, as the traced process writes it. All but the inline parts need a quiet section.
 */
#pragma once

#include "layout/trace_file.h"
#include "preload/tracer/system.h"

/* The part of the file that one thread is filling. */
typedef struct {
    uint64_t next, end;
    uint64_t file_start; /* where the file would start, if all of it were mapped like this part */
    uint64_t size;
    bool exhausted;
} Chunk;

/* NULL, after one line on standard error, if the file cannot be used. */
TraceHeader *gdbext_trace_header(void);

/* Zeroed space for a record, whose id it stores; NULL if the file can grow no more. */
void *gdbext_new_record(Chunk *chunk, size_t size, uint32_t *id);

/* Safe against signal handlers. NULL if the chunk is full. */
HOT void *record_in_chunk(Chunk *chunk, size_t size)
{
    uint64_t units = (size + TRACE_UNIT - 1) / TRACE_UNIT, start;
    do {
        start = LOAD(chunk->next);
        IN_ORDER();
        if (start + units * TRACE_UNIT > LOAD(chunk->end))
            return NULL;
    } while (!local_replace(&chunk->next, start, start + units * TRACE_UNIT));
    ((TraceTag *)start)->units = (uint16_t)units;
    IN_ORDER();
    return (void *)start;
}

HOT void finish_record(TraceTag *tag, TraceKind kind)
{
    IN_ORDER();
    tag->kind = kind;
}
