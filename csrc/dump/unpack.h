/* A core as a plain file, for gdb. */
#pragma once

#include "base/progress.h"

/* A descriptor of the plain core that `path` holds, or -1. The copy does not show what was wrong
 * with the compressed data, such as its checksum, so `*original` then gets a descriptor of that. */
int dump_unpack(const char *path, Progress *progress, int *original, Error *error);
/* The same for only the notes and the first segments, which are usually the program's. -1 unless
 * `path` is a regular file with a compressed core that takes a while to unpack, and whose start is
 * intact and lists the threads. */
int dump_unpack_head(const char *path, Progress *progress);
