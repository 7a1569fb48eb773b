/* Whether missing code can have called readable code. */
#pragma once

#include "unwind/unwinder.h"

/* False for a function that is only ever called by name from within its module. */
bool may_be_callback(Unwinder *unwinder, uint64_t address);
