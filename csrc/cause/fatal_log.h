/* The last words of glog and of Abseil's logging, which tell two checks in one function apart. */
#pragma once

#include "layout/fatal_line.h"
#include "model/analysis.h"

/* What the fatal line says after its prefix; NULL if the thread was not logging one. */
const char *fatal_log_message(Process *process, const ThreadReport *thread, Arena *arena);
/* The same, given the stack pointer of the library's outermost frame. */
const char *fatal_line_above(Process *process, uint64_t sp, Arena *arena);
