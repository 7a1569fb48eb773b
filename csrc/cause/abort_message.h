/* The message that glibc keeps in __abort_msg before it aborts. */
#pragma once

#include "model/analysis.h"

/* NULL if there is none. */
const char *abort_message(Analysis *analysis, const Module *libc);
Kind kind_of_abort_message(const char *message);
