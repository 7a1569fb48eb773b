/* Goes back through the lines before the scanner's present one, nearest first. */
#pragma once

#include "log/line.h"

enum { LAST_WORDS_REACH = 8 << 10 };

typedef struct {
    Line *line; /* first, so that AUTO_FREE applies */
    const char *start, *end;
} EarlierLines;

/* The lines between `history` and `present`, as far back as LAST_WORDS_REACH. */
EarlierLines earlier_lines(const char *history, const char *present);
/* The text of the next one that is not empty, or NULL. */
const char *earlier_line(EarlierLines *lines);
