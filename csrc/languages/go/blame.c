#include "languages/go/blame.h"

#include "base/text.h"

/* These rules decide fingerprints: changing one needs a new FINGERPRINT_VERSION. */

enum { BLAMED_MAX = 64 };

static const char LOCKING_FUNCTIONS[] =
    "sync.(*Mutex).Lock sync.(*RWMutex).Lock sync.(*RWMutex).RLock";

/* A server's main goroutine waits in the same place whatever is wrong, and a wait for a channel is
 * how most others are idle. So only a wait for a lock counts, unless nothing can run at all. */
static bool is_stuck(const Task *task, bool is_deadlock)
{
    bool locks = false;
    VEC_EACH (frame, &task->frames) {
        if (frame->role != ROLE_MACHINERY)
            return is_deadlock || (locks && same_text(task->state, "waiting"));
        locks |= in_word_list(LOCKING_FUNCTIONS, frame->function);
    }
    return false;
}

void blame_goroutines(Tasks *tasks, bool is_deadlock)
{
    size_t count = 0, others = 0;
    VEC_EACH (task, tasks) {
        if (task->language != LANGUAGE_GO || !task->frames.count)
            continue;
        bool is_main = same_text(task->name, "goroutine 1");
        task->blamed = is_main || (is_stuck(task, is_deadlock) && others++ < BLAMED_MAX);
        if (task->blamed) {
            MOVE_TO(tasks->items + (is_main ? 0 : count), task);
            count++;
        }
    }
}
