/* Finds the stack traces in a log that arrives piece by piece, in bounded memory. */
#pragma once

#include "log/line.h"

typedef struct {
    uint64_t start, end, linked_at, module_id;
} MarkupMapping;

typedef struct {
    uint64_t id;
    const char *name;
    const BuildId *build_id;
} MarkupModule;

/* Symbolizer markup declares a process's layout ahead of its traces. */
typedef struct {
    Arena arena;
    VEC(MarkupModule) modules;
    VEC(MarkupMapping) mappings;
} MarkupLayout;

typedef struct {
    /* Gets each trace, which is then its own, once no more can belong to it. */
    void (*found)(void *context, LogTrace *trace);
    void *context;
    bool wants_last_words;
    bool saw_handler_crash; /* a line that the handler prints only then */
    uint64_t other_version; /* of handler lines that could not be read, or 0 */

    char *bytes;          /* a window on the log */
    uint64_t position;    /* of the window's start */
    size_t size;          /* of the window */
    size_t scanned;       /* the start of the line that is still incomplete */
    bool in_long_line;    /* which is passed over */
    bool failed;          /* memory ran out */
    VEC(LogTrace *) open; /* oldest first */
    MarkupLayout markup;
    Line line;
} Scanner;

enum { SCANNER_PIECE = 128 << 10, SCANNER_KEPT_MAX = 2 << 20 };

/* NULL when memory runs out. */
Scanner *scanner_create(void (*found)(void *context, LogTrace *trace), void *context);
void scanner_destroy(Scanner *scanner);

static inline void destroy_scanner_at(Scanner **scanner)
{
    scanner_destroy(*scanner);
}

/* Room for SCANNER_PIECE more bytes. The window keeps what lies at or after the position `needed`,
 * which may be at most SCANNER_KEPT_MAX before its end. */
char *scanner_room(Scanner *scanner, uint64_t needed);
/* Takes in `size` bytes that were put there. None means the end, which closes all traces. */
void scanner_advance(Scanner *scanner, size_t size);
/* Makes the open traces fit for use as they stand. */
void scanner_settle(Scanner *scanner);
