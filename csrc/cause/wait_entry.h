/* Which function of the runtime a thread called to wait, where frames have names. */
#pragma once

#include "model/report.h"

enum { WAIT_FRAMES_SEARCHED = 12 };

typedef struct {
    WaitKind kind; /* WAIT_NONE if no name tells */
    /* The lock is not one of the C library's, so it has none of their layouts. */
    bool is_foreign;
} WaitEntry;

WaitEntry wait_entry_of(const Dump *dump, const Frames *frames, const ModuleReports *modules);
/* The kind by the import that the thread's own code called. sem_wait and pthread_once jump to inner
 * functions, and so leave no frame with their name. */
WaitKind wait_kind_by_import(Process *process, const ThreadReport *thread);
