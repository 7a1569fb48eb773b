/* A scanner's state, and how the reader of each format adds to the traces that are open. A reader
 * returns whether scanner->line was one of its own. */
#pragma once

#include "log/earlier_lines.h"
#include "log/unwrap.h"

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

/* The first line of a Go panic, whose message may be too long to look back over. */
typedef struct {
    uint64_t writer, start;
    size_t prefix_size;
    char text[sizeof "panic: " + 4096]; /* empty in a free slot */
} PanicLine;

enum { PANIC_LINES_MAX = 8 };

/* Where a line is. Positions count from the start of the log. */
typedef struct {
    uint64_t start, end;
    uint64_t text_end;   /* 0 if nothing can be added there */
    const char *history; /* the earlier lines, unwrapped, lie between this and Line.raw */
    size_t header_size;  /* see InnerLine */
    Wrapping wrapping;
} LineSource;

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
    PanicLine panics[PANIC_LINES_MAX]; /* that no goroutine has followed yet */
    Unwrapper unwrapper;
    uint64_t unwrapped_to; /* the position that its history reaches */
    uint64_t wrapped_to;   /* the end of the last record that was wrapped, or 0 */
    Line line;
    LineSource source; /* of that line */
} Scanner;

void markup_layout_free(MarkupLayout *layout);

EarlierLines lines_before(const Scanner *scanner);
/* The open trace that the present line may add to, or NULL. */
LogTrace *trace_of(Scanner *scanner, LogFormat format, uint64_t writer);
/* Like trace_of, but does not take the present line for one of the trace's. */
LogTrace *open_trace(const Scanner *scanner, LogFormat format, uint64_t writer);
/* Closes that one and opens another. `body` is where the line's prefix ends. NULL when memory runs
 * out. */
LogTrace *begin_trace(Scanner *scanner, LogFormat format, uint64_t writer, const char *body);
LogTrace *continue_trace(Scanner *scanner, LogFormat format, uint64_t writer, const char *body);
void end_trace(Scanner *scanner, LogTrace *trace);
/* A zeroed frame for the present line, or NULL. */
LogFrame *add_frame(Scanner *scanner, LogTrace *trace, const char *body);
