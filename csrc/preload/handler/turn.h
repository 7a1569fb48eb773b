/* Whose turn it is to report. No thread waits for it longer than a report may take. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* After a report, the process has this long to die before another crash is reported. */
enum { AFTERMATH_MS = 2000 };

/* `frame` is the signal handler's. False if this signal only follows from one that the thread has
 * reported: the previous handler has called abort, say. */
bool turn_take(uintptr_t frame);
void turn_start_aftermath(void);
/* The handler returns, so any further signal of this thread in the aftermath follows from it. */
void turn_leave_handler(void);
void turn_give_up(void);
