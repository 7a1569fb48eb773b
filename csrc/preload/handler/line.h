/* Builds text without stdio, and prints the handler's lines. docs/handler.md has their format. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Holds a path, and is written to a pipe in one piece. */
enum { LINE_SIZE = 4096 };

/* Always terminated. What does not fit is cut. */
typedef struct {
    char text[LINE_SIZE];
    size_t length;
} Line;

void line_clear(Line *line);
void line_add(Line *line, const char *text);
void line_add_bytes(Line *line, const char *bytes, size_t size);
void line_add_digits(Line *line, uint64_t value, unsigned base, unsigned least_width);
/* These three put `label` before the value. */
void line_add_number(Line *line, const char *label, int64_t value);
void line_add_address(Line *line, const char *label, uint64_t value);
void line_add_word(Line *line, const char *label, const char *bytes, size_t size);
/* Like a word, but its spaces are not escaped. */
void line_add_text(Line *line, const char *bytes, size_t size);

/* Moves `*digits` past them. */
int64_t parse_decimal(const char **digits);

/* Standard error, which may be closed, or a full pipe that nobody reads. */
typedef struct {
    Line line;
    int pid;
    int64_t patience_ms; /* how much longer to wait for a reader, in all */
    bool lost;
} Printer;

void printer_open(Printer *printer, int pid);
/* Starts a line: add to it, then call `printer_end`. */
Line *printer_begin(Printer *printer, const char *kind);
void printer_end(Printer *printer);
/* `subject` may be NULL, and `error` 0. */
void printer_note(Printer *printer, const char *message, const char *subject, int error,
                  const char *advice);
