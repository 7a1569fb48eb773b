/* Goroutines and asyncio tasks in the text report. */
#pragma once

#include "render/rows.h"

void write_tasks(Page *page);
