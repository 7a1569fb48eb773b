/* Keeps a crash loop from filling the disk. Of the dumps of one crash, the first and the latest few
 * stay, and a file beside the first one counts the others. */
#pragma once

#include "preload/handler/crash.h"

/* 0 if the core has none. */
uint64_t repeats_read_mark(int fd);
/* Marks the core in `fd` with a hash of what tells this crash from others. */
void repeats_mark(Crash *crash, int fd);
/* Call it once that core is in the dump folder. */
void repeats_prune(Crash *crash);
