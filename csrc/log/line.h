/* One line of a log, without colours, line breaks and the escapes of web pages. */
#pragma once

#include "log/trace.h"

enum { LOG_LINE_MAX = 32 << 10 };

/* What `gdbext symbolize` puts before its additions. */
#define ANSWER_MARK " => "
#define INLINED_MARK "(inlined by) "
#define CALLER_MARK "(called by) "

typedef struct {
    const char *raw;
    size_t raw_size;
    size_t text_end; /* within `raw` */
    bool answered;
    char text[LOG_LINE_MAX + 1];
} Line;

/* A line ends with LF, with CRs, or with CRs and an LF. */
const char *line_start(const char *first, const char *at);
const char *line_after(const char *at, const char *end);
const char *before_line_break(const char *start, const char *end);

/* `size` counts the line break, and is at most LOG_LINE_MAX. */
void line_clean(Line *line, const char *raw, size_t size);
/* What the prefix of a line, which ends at `body`, says of who wrote it; 0 if nothing. */
uint64_t line_writer(const Line *line, const char *body);
/* Whether this is the "#12 3.456" that `docker build` puts before a line. It is no frame's number.
 */
bool is_build_step(const char *at);

/* These move `*at` past what they read, or return false and leave it. */
bool take_word(const char **at, const char *word);
bool take_hex(const char **at, uint64_t *value); /* with or without 0x */
bool take_decimal(const char **at, uint64_t *value);
const BuildId *take_build_id(const char **at, Arena *arena);

const char *skip_spaces(const char *at);
/* What follows the first `word` in the text, or NULL. */
const char *after(const char *text, const char *word);
/* The number after `word`; `*value` is left alone if there is none. */
bool hex_after(const char *text, const char *word, uint64_t *value);
bool int_after(const char *text, const char *word, int *value);
/* The number of a fatal signal whose name, without SIG, starts the text; or 0. */
int signal_named(const char *text);
/* `number` if that is the signal of a fault or an abort, or else 0. */
int fatal_or_zero(int number);
/* Reads the "(MODULE+0xOFFSET)" that ends at `end`. Returns where it starts, or NULL. */
const char *read_module_suffix(const char *start, const char *end, LogFrame *frame, Arena *arena);

/* These three look back from `end`, and stop at `start`. */
static inline const char *word_start(const char *start, const char *end)
{
    while (end > start && end[-1] != ' ')
        end--;
    return end;
}

static inline const char *before_spaces(const char *start, const char *end)
{
    while (end > start && end[-1] == ' ')
        end--;
    return end;
}

/* Where a final ":12" starts, or NULL. */
static inline const char *colon_and_digits(const char *start, const char *end)
{
    const char *at = end;
    while (at > start && at[-1] >= '0' && at[-1] <= '9')
        at--;
    return at < end && at > start && at[-1] == ':' ? at - 1 : NULL;
}
