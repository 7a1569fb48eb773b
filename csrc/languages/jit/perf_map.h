/* perf-PID.map, in which a JIT compiler writes a line "START SIZE NAME" for each piece of code. */
#pragma once

#include "process/process.h"

typedef struct {
    const char *path;    /* of this process's map; NULL if none was given */
    const char *foreign; /* a map that was named, and has another pid; or NULL */
    const char *fault;   /* why `path` was not used, or NULL */
    Map names;           /* by address */
} PerfMap;

/* Looks for the map among the session's folders and files, and in it for the addresses, which are
 * sorted and distinct. The strings go to `arena`. */
void perf_map_read(PerfMap *map, Process *process, const Addresses *addresses, Arena *arena);
