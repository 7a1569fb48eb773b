#include "dwarf/answers.h"

enum { TAIL_CALL_SIZE = 9 };
/* Twins follow the frames, each encoded as a frame at this line. */
static const uint32_t TWIN_LINE = UINT32_MAX;
/* Then may come a mark, and each frame's `folder` as a frame's file, with twice its `first_line`
 * plus `never_returns` as the line. */
static const char TRAITS_MARK[] = "traits";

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

void location_add_twin(Location *location, const char *name, Arena *arena)
{
    if (!location->twins)
        location->twins = arena_alloc(arena, (TWINS_LISTED_MAX + 1) * sizeof *location->twins);
    if (!location->twins || !name || !*name ||
        same_text(name, location->frames[location->count - 1].function))
        return;
    size_t at = 0;
    while (location->twins[at] && !same_text(location->twins[at], name))
        at++;
    if (at < TWINS_LISTED_MAX && !location->twins[at])
        location->twins[at] = arena_strdup(arena, name);
}

static void encode_frame(Text *record, SourceFrame frame)
{
    encode_string(record, frame.function);
    encode_string(record, frame.file);
    text_append(record, &frame.line, sizeof frame.line);
}

void encode_location(Text *record, const Location *location)
{
    for (uint32_t i = 0; i < location->count; i++) {
        SourceFrame frame = location->frames[i];
        frame.line = frame.line == TWIN_LINE ? 0 : frame.line;
        encode_frame(record, frame);
    }
    for (const char **twin = location->twins; twin; twin = *twin ? twin + 1 : NULL)
        encode_frame(record, (SourceFrame){*twin, .line = TWIN_LINE});
    const SourceFrame *first = location->frames, *end = first + location->count;
    bool has_traits = false;
    for (const SourceFrame *frame = first; frame < end; frame++)
        has_traits |= frame->folder || frame->never_returns || frame->first_line;
    if (has_traits)
        encode_frame(record, (SourceFrame){NULL, TRAITS_MARK, TWIN_LINE});
    for (const SourceFrame *frame = first; has_traits && frame < end; frame++)
        encode_frame(record, (SourceFrame){NULL, frame->folder,
                                           2 * frame->first_line + frame->never_returns});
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
    while (reader_left(&counter) && !counter.failed && decode_frame(&counter).line != TWIN_LINE)
        count++;
    Location *location = count && !counter.failed ? location_create(count, arena) : NULL;
    for (uint32_t i = 0; location && i < count; i++)
        location->frames[i] = decode_frame(&record);
    while (location && reader_left(&record) && !record.failed) {
        SourceFrame next = decode_frame(&record);
        bool is_mark = same_text(next.file, TRAITS_MARK);
        if (!is_mark)
            location_add_twin(location, next.function, arena);
        for (uint32_t i = 0; is_mark && i < count; i++) {
            SourceFrame traits = decode_frame(&record);
            location->frames[i].folder = traits.file;
            location->frames[i].never_returns = traits.line % 2;
            location->frames[i].first_line = traits.line / 2;
        }
    }
    return location;
}

void encode_visit(Text *record, const Visit *visit)
{
    encode_string(record, visit->callee);
    if (visit->location)
        encode_location(record, visit->location);
}

const Visit *decode_visit(Reader record, Arena *arena)
{
    Visit visit = {decode_string(&record)};
    size_t size = reader_left(&record);
    const uint8_t *rest = read_bytes(&record, size);
    visit.location = rest ? decode_location(reader_over(rest, size), arena) : NULL;
    return arena_copy(arena, &visit, sizeof visit);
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
