#include "languages/go/tasks.h"

#include <inttypes.h>

#include "languages/go/goroutines.h"
#include "model/tasks.h"

Goroutine *goroutine_of(const Go *go, const Stack *stack, size_t *first)
{
    *first = 0;
    VEC_EACH (frame, &stack->frames) {
        const Attached *attached = attached_at(go, frame->sp);
        if (attached)
            return attached->goroutine;
        if (frame->is_trampoline)
            *first = (size_t)(frame - stack->frames.items) + 1;
    }
    return NULL;
}

static const char *state_of(const Goroutine *goroutine)
{
    static const char *const states[G_DEAD_EXTRA + 1] = {
        [G_RUNNABLE] = "runnable", [G_RUNNING] = "running",         [G_SYSCALL] = "syscall",
        [G_WAITING] = "waiting",   [G_COPYING_STACK] = "copystack", [G_PREEMPTED] = "preempted",
        [G_LEAKED] = "leaked"};
    return states[goroutine->status] ?: "unknown";
}

/* A parked one keeps its last reason after it is woken. */
static bool is_waiting(const Goroutine *goroutine)
{
    return goroutine->status == G_WAITING || goroutine->status == G_LEAKED;
}

static bool runs_only_machinery(const Frames *frames)
{
    VEC_EACH (frame, frames) {
        if (frame->role != ROLE_MACHINERY)
            return false;
    }
    return true;
}

typedef struct {
    Go *go;
    Analysis *analysis;
    TaskGroups groups;
    Map threads; /* by the addresses of their goroutines */
    Map numbers; /* of the groups, by what decides a parked goroutine's */
} Lister;

static void free_lister(Lister *lister)
{
    task_groups_free(&lister->groups);
    map_free(&lister->threads);
    map_free(&lister->numbers);
}

static Frame *creator_of(const Lister *lister, const Goroutine *goroutine)
{
    size_t number = (uintptr_t)map_get(&lister->go->creators, goroutine->creator);
    /* The first goroutine has no `go` statement. */
    if (!number || goroutine->id == 1)
        return NULL;
    Analysis *analysis = lister->analysis;
    return arena_copy(&analysis->report.arena, analysis->task_frames.items[number - 1].items,
                      sizeof(Frame));
}

static size_t group_for(Lister *lister, const Goroutine *goroutine, const ThreadReport *thread,
                        bool crashed)
{
    Analysis *analysis = lister->analysis;
    Task task = {.language = LANGUAGE_GO,
                 .state = state_of(goroutine),
                 .crashed = crashed,
                 .created_by = creator_of(lister, goroutine),
                 .stop = STOP_NO_CALLER};
    if (is_waiting(goroutine))
        task.waits_on = wait_reason_of(lister->go, goroutine, &analysis->report.arena);
    if (thread) {
        size_t first;
        goroutine_of(lister->go, thread->stack, &first);
        task.frames = thread->frames;
        for (; task.frames.count && task.frames.items->physical < first; task.frames.count--)
            task.frames.items++;
        task.stop = thread->stack->stop;
    } else if (goroutine->task_stack) {
        task.frames = analysis->task_frames.items[goroutine->task_stack - 1];
        task.stop = analysis->task_stacks.items[goroutine->task_stack - 1].stop;
    }
    /* A finalizer, or a call from a thread of C's, runs in a goroutine that the runtime started. */
    task.internal = goroutine->is_internal && !crashed && runs_only_machinery(&task.frames);
    return task_group_for(&lister->groups, &task);
}

static bool add_task(Lister *lister, const Goroutine *goroutine, bool crashed)
{
    const ThreadReport *thread =
        goroutine->m ? map_get(&lister->threads, goroutine->address) : NULL;
    const uint64_t parts[] = {goroutine->task_stack,  goroutine->creator,     goroutine->status,
                              goroutine->wait_reason, goroutine->is_internal, crashed,
                              (uintptr_t)thread};
    uint64_t key = hash_bytes(0, parts, sizeof parts);
    size_t number = (uintptr_t)map_get(&lister->numbers, key);
    TaskMember member = {NULL, goroutine->id, is_waiting(goroutine) ? goroutine->object : 0,
                         thread ? thread->tid : 0};
    if (!number) {
        number = group_for(lister, goroutine, thread, crashed);
        if (!number || !map_put(&lister->numbers, key, (void *)number))
            return false;
        /* The ids stand for the names of the others. */
        if (!lister->groups.groups.items[number - 1].task.count)
            member.name =
                arena_printf(&lister->analysis->report.arena, "goroutine %" PRIu64, goroutine->id);
    }
    return task_group_add(&lister->groups, number, member);
}

bool add_goroutine_tasks(Go *go, Analysis *analysis, const Goroutine *crashed)
{
    CLEANUP(free_lister) Lister lister = {go, analysis, {&analysis->report}};
    VEC_EACH (thread, &analysis->report.threads) {
        const Goroutine *goroutine = goroutine_of(go, thread->stack, &(size_t){0});
        if (goroutine && !map_put(&lister.threads, goroutine->address, thread))
            return false;
    }
    VEC_EACH (goroutine, &go->goroutines) {
        if (!add_task(&lister, goroutine, goroutine == crashed))
            return false;
    }
    return task_groups_finish(&lister.groups);
}
