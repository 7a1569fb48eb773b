#include "languages/go/blame.h"

#include "base/text.h"
#include "model/stacks.h"
#include "model/tasks.h"

/* These rules decide fingerprints: changing one needs a new FINGERPRINT_VERSION. */

static const char LOCKING_FUNCTIONS[] =
    "sync.(*Mutex).Lock sync.(*RWMutex).Lock sync.(*RWMutex).RLock";

static bool waits_for_lock(const Task *task)
{
    bool locks = false;
    VEC_EACH (frame, &task->frames) {
        if (frame->role != ROLE_MACHINERY)
            return locks && same_text(task->state, "waiting");
        locks |= in_word_list(LOCKING_FUNCTIONS, frame->function);
    }
    return false;
}

/* A server's main goroutine waits in the same place whatever is wrong. A wait for a lock is a sign
 * of trouble, but a stuck wait for a channel looks like an idle one, so then all of them count. */
void blame_goroutines(Tasks *tasks, bool is_deadlock)
{
    bool only_locks = false;
    VEC_EACH (task, tasks)
        only_locks |= !is_deadlock && waits_for_lock(task);
    size_t count = 0, others = 0;
    VEC_EACH (task, tasks) {
        if (task->language != LANGUAGE_GO || !task->frames.count)
            continue;
        bool is_main = same_text(task->name, "goroutine 1");
        bool is_suspect = only_locks ? waits_for_lock(task) : has_kept_frame(&task->frames);
        task->blamed = is_main || (is_suspect && others++ < BLAMED_TASKS_MAX);
        if (task->blamed) {
            MOVE_TO(tasks->items + (is_main ? 0 : count), task);
            count++;
        }
    }
}
