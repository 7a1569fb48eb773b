/* A thread's frames as text: which are shown, and what is said in place of the others. */
#pragma once

#include "render/rows.h"

void write_stack(Page *page, const ThreadReport *thread);
