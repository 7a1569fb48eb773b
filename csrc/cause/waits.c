#include "cause/waits.h"

#include <linux/futex.h>

#include "fingerprint/roles.h"
#include "languages/cpython/locate.h"

enum { CONTENDED = 2, OWNER_FIELD = 8, PTHREAD_SIZE_MAX = 4096 };

/* Condition variables and semaphores use futexes too, and a word beside theirs can look like a tid.
 */
static bool is_locking_mutex(const Frames *frames, const ModuleReports *modules)
{
    bool any_name = false;
    VEC_EACH (frame, frames) {
        const char *name = name_of_work(frame);
        if (frame->role == ROLE_INTERPRETER ||
            (frame->role != ROLE_MACHINERY && !in_system_library(frame, modules)))
            break;
        if (name && (strstr(name, "pthread_mutex_") || strstr(name, "mtx_lock")))
            return true;
        any_name |= name != NULL;
    }
    return !any_name;
}

/* pthread_join sleeps on the tid in the other thread's descriptor, until the kernel clears it. */
static bool is_join(const Map *by_tid, uint64_t futex, uint32_t expected)
{
    const ThreadReport *other = map_get(by_tid, expected);
    return other && futex - other->thread->thread_pointer + PTHREAD_SIZE_MAX <
                        2 * (uint64_t)PTHREAD_SIZE_MAX;
}

static void find_wait(const Analysis *analysis, const Map *by_tid, ThreadReport *waiter)
{
    Dump *dump = analysis->process.dump;
    const Arch *arch = dump->arch;
    const Thread *thread = waiter->thread;
    const uint64_t *values = thread->registers.value;
    if (thread->syscall != arch->syscall.futex[0] && thread->syscall != arch->syscall.futex[1])
        return;
    uint64_t mutex = values[arch->syscall.arguments[0]], lock, owner;
    uint32_t operation = (uint32_t)values[arch->syscall.arguments[1]] & (uint32_t)FUTEX_CMD_MASK;
    bool waits = operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET;
    uint32_t expected = (uint32_t)values[arch->syscall.arguments[2]];
    /* Most joins are harmless. Report one only if it holds the GIL meanwhile. */
    if (waits && waiter->python && waiter->python->holds_gil && is_join(by_tid, mutex, expected)) {
        waiter->waits_for.owner = (int)expected;
        return;
    }
    uint32_t state = (uint32_t)dump_peek_word(dump, mutex);
    if ((!waits && operation != FUTEX_LOCK_PI) ||
        (state != CONTENDED && !(state & FUTEX_WAITERS)) ||
        !is_locking_mutex(&waiter->frames, &analysis->report.modules) ||
        !dump_read_uint(dump, mutex, 4, &lock) ||
        !dump_read_uint(dump, mutex + OWNER_FIELD, 4, &owner))
        return;
    /* Robust and priority-inheriting mutexes keep the owner in the lock itself. */
    if (lock & FUTEX_WAITERS)
        owner = lock & FUTEX_TID_MASK;
    else if (lock != CONTENDED || expected != CONTENDED)
        return;
    if (map_get(by_tid, owner)) {
        waiter->waits_for.mutex = mutex;
        waiter->waits_for.owner = (int)owner;
    }
}

static bool is_taking_gil(const Frames *frames)
{
    VEC_EACH (frame, frames) {
        if (frame->role != ROLE_MACHINERY && frame->role != ROLE_INTERPRETER)
            break;
        if (same_text(frame->function, "take_gil"))
            return true;
        if (is_eval_loop(frame->function))
            break;
    }
    return false;
}

/* A waiter sleeps on a futex inside the GIL's structure, which shows without symbols. It wakes
 * every few milliseconds; then only a take_gil frame shows that it waits. */
static const Interpreter *awaited_gil(const Analysis *analysis, const ThreadReport *thread)
{
    const PythonRuntime *python = &analysis->report.python;
    const Thread *state = thread->thread;
    uint64_t futex = state->registers.value[analysis->process.dump->arch->syscall.arguments[0]];
    bool only_one = true;
    VEC_EACH (each, &python->interpreters) {
        if (state->syscall >= 0 && futex >= each->gil && futex < each->gil_end)
            return each;
        only_one &= each->gil == python->interpreters.items[0].gil;
    }
    return only_one && is_taking_gil(&thread->frames) ? python->interpreters.items : NULL;
}

/* True if the thread is busy with a GIL, whose inner mutex is never held for long. */
static bool find_gil_wait(const Analysis *analysis, ThreadReport *thread)
{
    const Interpreter *interpreter = thread->python ? awaited_gil(analysis, thread) : NULL;
    if (interpreter && interpreter->gil_holder != thread->thread->tid) {
        thread->python->waits_for_gil = true;
        thread->waits_for.owner = interpreter->gil_holder;
    }
    return interpreter != NULL;
}

static void index_threads(const Analysis *analysis, Map *by_tid)
{
    VEC_EACH (thread, &analysis->report.threads)
        map_add(by_tid, (uint64_t)thread->thread->tid, thread);
}

void find_lock_waits(Analysis *analysis)
{
    CLEANUP(map_free) Map by_tid = {0};
    index_threads(analysis, &by_tid);
    VEC_EACH (thread, &analysis->report.threads) {
        if (!find_gil_wait(analysis, thread))
            find_wait(analysis, &by_tid, thread);
    }
}

/* A wait with a timeout is no deadlock, except the GIL's, which is retried for ever. */
static const ThreadReport *awaited_by(const Arch *arch, const Map *by_tid,
                                      const ThreadReport *thread)
{
    bool gives_up = !(thread->python && thread->python->waits_for_gil) &&
                    thread->thread->registers.value[arch->syscall.arguments[3]];
    return thread->waits_for.owner && !gives_up ? map_get(by_tid, (uint64_t)thread->waits_for.owner)
                                                : NULL;
}

void find_deadlock(Analysis *analysis)
{
    const Arch *arch = analysis->process.dump->arch;
    CLEANUP(map_free) Map by_tid = {0}, reached_from = {0};
    index_threads(analysis, &by_tid);
    VEC_EACH (start, &analysis->report.threads) {
        const ThreadReport *at = start;
        while (at && !map_get(&reached_from, (uintptr_t)at) &&
               map_put(&reached_from, (uintptr_t)at, start))
            at = awaited_by(arch, &by_tid, at);
        if (!at || map_get(&reached_from, (uintptr_t)at) != start)
            continue;
        const ThreadReport *member = at;
        while (VEC_PUSH(&analysis->deadlock, (size_t)(member - analysis->report.threads.items)) &&
               (member = awaited_by(arch, &by_tid, member)) != at) {
        }
        return;
    }
}
