/* Why an access to memory failed. */
#pragma once

#include "model/analysis.h"

/* Whether the processor refuses it before it looks at any page, and so records no address. */
bool is_refused_outright(const Dump *dump, const Access *access);
/* Whether the process's mappings show that it could have raised this signal. */
bool may_fail(Dump *dump, const Access *access, int signal);
/* A sentence on the cause's address. `access` is the one that it was worked out from, or NULL if
 * the kernel gave it. */
const char *describe_address(Analysis *analysis, const Access *access);
