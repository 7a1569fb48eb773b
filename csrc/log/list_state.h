/* What the reader of a list of frames remembers from one line to the next. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What shows that a line is a frame. */
typedef enum {
    LAYOUT_BRACKETS,   /* ./app(main+0x21)[0x55d0] */
    LAYOUT_HASH_FIRST, /* #1 0x55d0 main, #1: main [0x55d0] */
    LAYOUT_HASH_LAST,  /* 1# main in ./app */
    LAYOUT_NUMBERED,   /* 1: (main()+0x21) [0x55d0], 1. main @ 0x55d0, 1  app 0x55d0 main + 33 */
    LAYOUT_QUOTED,     /* #1 Object "./app", at 0x55d0, in main */
    LAYOUT_AT_SIGN,    /* @ 00000000000055d0 main */
    LAYOUT_BARE,       /* 0x55d0, libc.so.6+0x3c04f */
} FrameLayout;

/* Whose list it is, where that changes how it is read. */
typedef enum { STYLE_PLAIN, STYLE_CLICKHOUSE, STYLE_ENVOY, STYLE_LLVM, STYLE_REDIS } ListStyle;

typedef struct {
    ListStyle style;
    FrameLayout layout; /* of the latest frame, like the next three */
    uint64_t number;
    size_t column;
    bool awaits_address;
    size_t first_column;  /* of the heading or the first frame */
    bool starts_at_pc;    /* with no frames of a signal handler before it */
    bool in_other_thread; /* than the one that crashed */
    bool is_announced;    /* by the banner of a crash report, not by a mere mention of a signal */
    bool is_assertion;    /* by the program's own macro */
    bool precedes_abort;  /* so no signal handler has printed it */
    int distant_signal;   /* mentioned too far back to count, unless the list shows a handler */
    uint64_t report_key;  /* the same in each copy of a report that is printed several times */
} ListState;
