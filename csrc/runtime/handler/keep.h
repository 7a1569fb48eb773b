/* Chooses the memory that goes into a slim core. */
#pragma once

#include "runtime/handler/crash.h"

/* False if there were more ranges than `kept` holds. */
bool keep_choose(Crash *crash, SlimRanges *kept);
/* Where the kernel put the command line and the environment, around the program's path. */
void keep_blanks(const Maps *maps, SlimRange blanks[2]);
