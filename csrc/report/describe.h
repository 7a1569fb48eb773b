/* The fields of a report that only restate the dump and its files. False when memory runs out. */
#pragma once

#include "model/analysis.h"

/* What frames need to know of their modules. Call it once the stacks are resolved. */
MUST_USE bool list_modules(Analysis *analysis);
/* The rest of each module. Which dwz and split files a report has opened depends on the cache, so
 * they are listed only on request. */
MUST_USE bool describe_modules(Analysis *analysis, bool with_companions);
/* The process, its crash and its threads. */
MUST_USE bool describe_process(Analysis *analysis, bool with_environment);
/* What systemd-coredump has recorded on a core's file. */
Attributes systemd_attributes(int fd, Arena *arena);
