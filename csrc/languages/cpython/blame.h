/* The asyncio tasks that the id of a hang is made from. */
#pragma once

#include "model/report.h"

/* Marks them as blamed. `tid` is the thread that the id is also made from. */
void blame_asyncio_tasks(Tasks *tasks, int tid);
