/* Chooses the memory that goes into a slim core. */
#pragma once

#include "preload/handler/crash.h"

/* False if there were more ranges than `kept` holds. */
bool keep_choose(Crash *crash, SlimRanges *kept);
