/* How a log's lines were escaped on their way into a record, and how to escape more text alike. */
#pragma once

#include "base/text.h"

typedef enum {
    IN_JSON_STRING,
    IN_JSON_BYTES, /* journald's [27,91,48,109] */
    IN_SYSLOG,     /* rsyslog's #012 */
} Escaping;

enum { WRAPPING_DEPTH_MAX = 3 };

/* The outermost layer comes first. Zeroed, it is plain text. */
typedef struct {
    uint8_t depth, layers[WRAPPING_DEPTH_MAX];
} Wrapping;

/* Rewrites `text` so that it can be inserted after a byte of a line that is wrapped in this way. */
void wrap_text(Text *text, Wrapping wrapping);
