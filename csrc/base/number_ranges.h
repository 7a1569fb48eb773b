#pragma once

#include "base/text.h"
#include "base/vec.h"

/* Sorts the numbers, and appends them as in "7, 18-1017". */
void append_ranges(Text *text, Addresses *numbers);
