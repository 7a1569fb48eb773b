/* The few calls of a traced thread that a crash report has, as an indented tree. */
#pragma once

#include "render/rows.h"

void write_last_calls(Page *page, const CallReports *calls);

/* Turns the depths of calls into levels of indentation, without the gaps that filters and forgotten
 * callers leave: 5, 9, 9, 2 become 1, 2, 2, 0. */
MUST_USE bool depths_to_levels(Addresses *depths);
