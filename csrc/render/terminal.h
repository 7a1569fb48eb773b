/* Text for a terminal: nothing in it may act as a control sequence, except our own colours. */
#pragma once

#include <stdint.h>

#include "base/text.h"

/* For a file, a pipe or a page. */
enum { USUAL_WIDTH = 120 };

typedef enum { PLAIN, ALARM, HEADING, FUNCTION, OWN_FUNCTION, FILE_NAME, FAINT } Style;

typedef struct {
    Text *text;
    bool colour;
    size_t width;
    bool is_foldable; /* the text goes to a web page, where each stack can be folded */
} Terminal;

/* Reads one character, or returns -1 and passes over one byte if that starts no valid UTF-8. */
int32_t next_character(const char **at, const char *end);

/* Appends control characters, line breaks and bytes that are not UTF-8 as escapes, as Python writes
 * them. Returns the number of characters appended. */
size_t append_printable(Text *text, const char *bytes, size_t size);
size_t printable_width(const char *string); /* which may be NULL */
/* append_printable for such a string, in a style. */
size_t paint(Terminal terminal, Style style, const char *string);
void paint_line(Terminal terminal, const char *indent, Style style, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* Breaks a sentence at spaces to fit the width, and indents its later lines further. */
void paint_wrapped(Terminal terminal, const char *indent, Style style, const char *sentence);

void append_spaces(Text *text, size_t count);
/* Ends a line without the spaces that empty columns left. */
void end_line(Text *text);

/* As in 174,722. */
typedef struct {
    char text[28];
} Grouped;
Grouped grouped(uint64_t number);
