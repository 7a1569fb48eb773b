/* The memory that reporting a crash takes. Until then the process holds only a small reserve, since
 * even untouched address space counts against `ulimit -v` and the limit of mlockall. */
#pragma once

#include "preload/handler/crash.h"

bool workspace_reserve(void);
void workspace_visit_reserve(SpaceVisitor *visit, void *context);
/* Zeroed. Its tables are smaller if the process can map no more. NULL if even that fails. */
Crash *workspace_open(void);
void workspace_close(Crash *crash);
