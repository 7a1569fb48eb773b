/* Finds the stack traces in a log that arrives piece by piece, in bounded memory. */
#pragma once

#include "log/open_traces.h"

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
