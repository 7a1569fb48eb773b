/* Takes apart a line of a stack trace. Libraries differ in how they arrange the same few parts: a
 * number, an address, a module, a name, an offset, and a file with its line. */
#pragma once

#include "log/line.h"

typedef struct {
    const char *start, *end; /* equal if the part is missing */
} Span;

typedef struct {
    FrameLayout layout;
    const char *body; /* where the line's prefix ends */
    bool has_number, has_address, has_offset;
    bool is_doubtful; /* ordinary text may look like this, so it cannot start a trace */
    uint64_t number, address;
    uint64_t offset; /* from the name if `offset_is_in_name`, else from the module */
    bool offset_is_in_name;
    bool is_absolute; /* even if the address is small */
    Span module, name, file;
    uint32_t line;
    const char *build_id; /* its digits, or NULL */
} FrameText;

static inline bool is_empty(Span span)
{
    return span.start == span.end;
}

/* False if the line is no frame. */
bool parse_frame_line(const char *text, FrameText *frame);
/* Reads one word, 0xADDRESS or MODULE+0xOFFSET, and moves `*at` past it. */
bool take_bare_frame(const char **at, FrameText *frame);
/* For a line that has only an indented "FILE:LINE" or "at FILE:LINE" after its prefix. */
bool parse_source_line(const char *text, FrameText *frame);
