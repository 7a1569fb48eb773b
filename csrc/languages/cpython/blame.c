#include "languages/cpython/blame.h"

#include "model/stacks.h"
#include "model/tasks.h"

/* These rules decide fingerprints: changing one needs a new FINGERPRINT_VERSION. */

/* A task that blocks the loop is on the thread's stack, and that says all. An idle loop has the
 * same stack in every hang, and any of its tasks may be the one that is stuck. */
void blame_asyncio_tasks(Tasks *tasks, int tid)
{
    VEC_EACH (task, tasks) {
        if (task->thread && task->thread == tid)
            return;
    }
    size_t count = 0;
    VEC_EACH (task, tasks) {
        if (task->language == LANGUAGE_PYTHON && has_kept_frame(&task->frames))
            task->blamed = count++ < BLAMED_TASKS_MAX;
    }
}
