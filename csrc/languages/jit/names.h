/* What runtimes write as the name of generated code, taken apart. */
#pragma once

#include "dwarf/answers.h"

/* Leaves out what changes from run to run, such as the compiler's tier. NULL without memory. */
const Location *location_from_label(const char *label, Arena *arena);
