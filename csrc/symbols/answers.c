#include "symbols/answers.h"

enum { TAIL_CALL_SIZE = 9 };

static void encode_string(Text *record, const char *text)
{
    text_append(record, text ? text : "", text ? strlen(text) + 1 : 1);
}

static const char *decode_string(Reader *record)
{
    const char *text = read_string(record);
    return text && *text ? text : NULL;
}

Location *location_create(uint32_t count, Arena *arena)
{
    Location *location = arena_alloc(arena, sizeof *location + count * sizeof(SourceFrame));
    if (location)
        location->count = count;
    return location;
}

void encode_location(Text *record, const Location *location)
{
    for (uint32_t i = 0; i < location->count; i++) {
        const SourceFrame *frame = &location->frames[i];
        encode_string(record, frame->function);
        encode_string(record, frame->file);
        text_append(record, &frame->line, sizeof frame->line);
    }
}

static SourceFrame decode_frame(Reader *record)
{
    SourceFrame frame = {.function = decode_string(record)};
    frame.file = decode_string(record);
    frame.line = (uint32_t)read_uint(record, sizeof frame.line);
    return frame;
}

const Location *decode_location(Reader record, Arena *arena)
{
    Reader counter = record;
    uint32_t count = 0;
    for (; reader_left(&counter) && !counter.failed; count++)
        decode_frame(&counter);
    Location *location = count && !counter.failed ? location_create(count, arena) : NULL;
    for (uint32_t i = 0; location && i < count; i++)
        location->frames[i] = decode_frame(&record);
    return location;
}

void encode_tail_calls(Text *record, bool complete, const TailCall *calls, size_t count)
{
    text_append(record, &complete, 1);
    for (size_t i = 0; i < count; i++) {
        text_append(record, &calls[i].offset, 8);
        text_append(record, &calls[i].at_start, 1);
    }
}

const TailCalls *decode_tail_calls(Reader record, Arena *arena)
{
    size_t count = record.size / TAIL_CALL_SIZE;
    TailCalls *found = arena_alloc(arena, sizeof *found + count * sizeof(TailCall));
    if (!found)
        return NULL;
    found->complete = read_uint(&record, 1);
    for (; found->count < count; found->count++) {
        found->calls[found->count].offset = read_uint(&record, 8);
        found->calls[found->count].at_start = read_uint(&record, 1);
    }
    return record.failed ? NULL : found;
}
