/* The lines with which a program's own crash report names the signal, before or after its frames.
 */
#pragma once

#include "log/earlier_lines.h"

/* Reads `lines` back to the banner, and frees them. `prefix` is as for read_last_words. */
void read_crash_banner(LogTrace *trace, EarlierLines lines, size_t prefix);
/* psiginfo's "Segmentation fault (Address not mapped to object [0x8])". */
bool read_psiginfo(LogTrace *trace, const char *text);
/* What clang's driver says of a compiler that died or, if `is_near`, what a shell says. */
bool read_exit_report(LogTrace *trace, const char *text, bool is_near);
