/* Takes a log's lines out of the records that carry them: JSON lines, logfmt, the partial lines of
 * Kubernetes and Docker, and rsyslog's messages with #012 for a line break. */
#pragma once

#include "log/wrapping.h"

enum { RECORD_MAX = 1 << 20 };

typedef struct {
    const char *text; /* with a line break; earlier lines lie before it, back to `history` */
    size_t size;
    const char *history;
    size_t header_size;      /* of the "TAG[PID]: " that was put before it for its record */
    const char *start, *end; /* of its text in the record; NULL if that was in an earlier one */
    Wrapping wrapping;
} InnerLine;

/* Zeroed but for the first three fields, it is at the start of a log. */
typedef struct {
    void (*take)(void *context, const InnerLine *line);
    void *context;
    size_t history_size; /* at least so much is kept of the earlier lines */

    bool is_quiet; /* lines only go into the history */
    bool failed;   /* memory ran out */
    Text history;
    Text partial[2]; /* unfinished lines of standard error and standard output */
    uint64_t message_key;
} Unwrapper;

void unwrapper_free(Unwrapper *unwrapper);

static inline bool has_partial_line(const Unwrapper *unwrapper)
{
    return unwrapper->partial[0].size || unwrapper->partial[1].size;
}

/* `size` counts the line break. A record that is not wrapped is its own only line. */
bool is_wrapped(const Unwrapper *unwrapper, const char *record, size_t size);
void unwrap(Unwrapper *unwrapper, const char *record, size_t size);
/* At the end of the log, gives the lines that were never finished. */
void unwrap_rest(Unwrapper *unwrapper);
