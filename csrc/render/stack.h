/* A thread's frames as text: which are shown, and what is said in place of the others. */
#pragma once

#include "render/rows.h"

void write_stack(Page *page, const ThreadReport *thread);
/* For a task, whose frames are either all native or all guests: those with the indices in `part`,
 * in at most `most` rows and a note for the rest. */
void write_stack_part(Page *page, const Frames *frames, Range part, size_t most);
void write_why_stopped(Page *page, Stop stop);
