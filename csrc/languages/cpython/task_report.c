#include "languages/cpython/task_report.h"

#include <inttypes.h>

#include "languages/cpython/asyncio.h"
#include "languages/cpython/dicts.h"
#include "languages/cpython/frames.h"
#include "languages/cpython/variables.h"
#include "model/tasks.h"

enum {
    CHAIN_MAX = 1 << 16,
    ALL_FRAMES_MAX = 1 << 24,
    CHILDREN_NAMED = 3,
    CHILDREN_MAX = 1 << 22,
    FRAMES_WITH_VARIABLES = 1 << 14,
};

typedef struct {
    Analysis *analysis;
    Heap *heap;
    TaskGroups groups;
    VEC(const PythonTask *) firsts; /* of each group */
    Map by_address;                 /* PythonTasks */
    Map on_threads;                 /* by a frame's address: its thread, and its index there */
    PythonFrames chain;             /* of the task at hand, innermost first */
    Frames frames;                  /* the same, as they are reported */
    size_t frames_left, children_left;
} Reporter;

typedef struct {
    size_t thread, index;
} Place;

static void free_reporter(Reporter *reporter)
{
    task_groups_free(&reporter->groups);
    VEC_FREE(&reporter->firsts);
    map_free(&reporter->by_address);
    map_free(&reporter->on_threads);
    VEC_FREE(&reporter->chain);
    VEC_FREE(&reporter->frames);
}

static const Place *place_on_thread(Reporter *reporter, uint64_t frame)
{
    const Python *python = reporter->analysis->python;
    bool is_indexed = reporter->on_threads.count != 0;
    for (size_t t = 0; !is_indexed && t < python->threads.count; t++) {
        const PythonFrames *frames = &python->threads.items[t].frames;
        for (size_t i = 0; i < frames->count; i++)
            map_add_copy(&reporter->on_threads, frames->items[i].address, &(Place){t, i},
                         sizeof(Place), &reporter->heap->arena);
    }
    return map_get(&reporter->on_threads, frame);
}

/* A running task has its thread's frames, from the innermost to that of its coroutine. */
static void take_thread_frames(Reporter *reporter, const Place *place, size_t most, Task *task)
{
    const Analysis *analysis = reporter->analysis;
    const PythonFrames *frames = &analysis->python->threads.items[place->thread].frames;
    for (size_t i = 0; i <= place->index && i < most; i++)
        VEC_ADD(&reporter->chain, frames->items[i]);
    task->stop = place->index < most ? STOP_OUTERMOST : STOP_FRAME_LIMIT;
    task->thread = analysis->process.dump->threads.items[place->thread].tid;
}

static void take_await_chain(Reporter *reporter, const Asyncio *asyncio, Coroutine coroutine,
                             size_t most, Task *task)
{
    PythonFrames *chain = &reporter->chain;
    task->stop = read_await_chain(reporter->heap, &asyncio->generators, coroutine, most, chain);
    for (size_t i = 0; i < chain->count / 2; i++) {
        PythonFrame outer = chain->items[i];
        chain->items[i] = chain->items[chain->count - 1 - i];
        chain->items[chain->count - 1 - i] = outer;
    }
    VEC_EACH (frame, chain)
        frame->interpreter = asyncio->interpreter;
}

/* Fills in the reporter's chain, and the task's `stop` and `thread`. */
static CoroutineState read_chain(Reporter *reporter, const PythonTask *own, Task *task)
{
    Coroutine coroutine = coroutine_at(reporter->heap, &own->asyncio->generators, own->coroutine);
    const Place *place =
        coroutine.state == COROUTINE_RUNNING ? place_on_thread(reporter, coroutine.frame) : NULL;
    size_t most = min_u64(CHAIN_MAX, reporter->frames_left);
    reporter->chain.count = 0;
    if (place)
        take_thread_frames(reporter, place, most, task);
    else
        take_await_chain(reporter, own->asyncio, coroutine, most, task);
    reporter->frames_left -= reporter->chain.count;
    return coroutine.state;
}

/* The futures of a call of asyncio.gather, or 0 for any other future. */
static Object children_of(Heap *heap, Object future)
{
    Object children = type_is_named(heap, future, "_GatheringFuture")
                          ? attribute_of(heap, future, "_children")
                          : 0;
    return is_a(heap, children, IS_LIST) ? children : 0;
}

/* Without names, so that a thousand handlers that each await a task of their own are alike. */
static const char *kind_of_awaited(Reporter *reporter, Object awaited)
{
    return map_get(&reporter->by_address, awaited) ? "task"
           : children_of(reporter->heap, awaited)  ? "gather"
                                                   : "future";
}

static bool group_task(Reporter *reporter, const PythonTask *own)
{
    Heap *heap = reporter->heap;
    Task task = {.language = LANGUAGE_PYTHON};
    CoroutineState state = read_chain(reporter, own, &task);
    if (state == COROUTINE_FINISHED)
        return true;
    bool waits = own->awaited && state != COROUTINE_RUNNING &&
                 !future_is_done(heap, own->asyncio, own->awaited);
    task.state = waits                          ? "waiting"
                 : state == COROUTINE_RUNNING   ? "running"
                 : state == COROUTINE_CREATED   ? "not started"
                 : state == COROUTINE_SUSPENDED ? "ready"
                                                : "ready or running";
    task.waits_on = waits ? kind_of_awaited(reporter, own->awaited) : NULL;
    reporter->frames.count = 0;
    VEC_EACH (frame, &reporter->chain) {
        Frame reported = reported_frame(frame, reporter->frames.count);
        reported.variables = NULL;
        if (!VEC_PUSH(&reporter->frames, reported))
            return false;
    }
    task.frames = reporter->frames;
    /* This keeps it apart from its like on other threads; cpython_explain has the last word. */
    task.crashed = task.thread && task.thread == crashed_thread(reporter->analysis)->tid;
    size_t number = task_group_for(&reporter->groups, &task);
    return (number <= reporter->firsts.count || VEC_PUSH(&reporter->firsts, own)) &&
           task_group_add(
               &reporter->groups, number,
               (TaskMember){own->name, .address = waits ? own->awaited : 0, .thread = task.thread});
}

/* "gather of fetch-1, fetch-2, fetch-3 and 7 more" lists what is not done yet. */
static void append_children(Reporter *reporter, const Asyncio *asyncio, Object children, Text *text)
{
    Heap *heap = reporter->heap;
    uint64_t items = field_word(heap, children, PY_LIST_ITEMS), named = 0, others = 0;
    uint64_t count = field_word(heap, children, PY_OBJECT_SIZE);
    if (count > reporter->children_left)
        return;
    reporter->children_left -= count;
    for (uint64_t i = 0; i < count; i++) {
        Object child = word_at(heap, items + 8 * i);
        const PythonTask *task = map_get(&reporter->by_address, child);
        if (task && task->name && named < CHILDREN_NAMED)
            text_printf(text, "%s%s", named++ ? ", " : " of ", task->name);
        else
            others += task || !future_is_done(heap, asyncio, child);
    }
    if (others)
        text_printf(text, named ? " and %" PRIu64 " more" : " of %" PRIu64, others);
}

/* For a group whose tasks all wait on one object. */
static void name_awaited(Reporter *reporter, const Asyncio *asyncio, Task *task)
{
    const PythonTask *awaited = map_get(&reporter->by_address, task->address);
    Object children = awaited ? 0 : children_of(reporter->heap, task->address);
    AUTO_FREE Text text = {0};
    text_add(&text, task->waits_on);
    if (awaited && awaited->name)
        text_printf(&text, " %s", awaited->name);
    else if (children)
        append_children(reporter, asyncio, children, &text);
    task->waits_on = heap_keep(reporter->heap, &text);
}

/* Only for a task that is alone in its group, since the others have other values. */
static void add_variables(Reporter *reporter, const PythonTask *own, Task *task)
{
    Heap *heap = reporter->heap;
    read_chain(reporter, own, &(Task){0});
    for (size_t i = 0; i < min_u64(reporter->chain.count, task->frames.count); i++) {
        PythonFrame *frame = &reporter->chain.items[i];
        read_variables(heap, frame);
        task->frames.items[i].variables =
            arena_copy(&heap->arena, &frame->variables, sizeof(Variables));
    }
}

/* A set's order changes from run to run. This puts Task-2 before Task-10. */
static int by_name(const void *a, const void *b)
{
    const PythonTask *first = a, *second = b;
    return strverscmp(first->name ?: "", second->name ?: "")
               ?: (first->address > second->address) - (first->address < second->address);
}

bool report_tasks(Analysis *analysis, bool with_variables, Error *error)
{
    PythonTasks *tasks = &analysis->python->tasks;
    Heap *heap = analysis->python->heap;
    CLEANUP(free_reporter)
    Reporter reporter = {analysis,
                         heap,
                         {&analysis->report},
                         .frames_left = ALL_FRAMES_MAX,
                         .children_left = CHILDREN_MAX};
    qsort(tasks->items, tasks->count, sizeof *tasks->items, by_name);
    VEC_EACH (task, tasks) {
        if (!map_put(&reporter.by_address, task->address, task))
            return fail_memory(error);
    }
    for (size_t i = 0; i < tasks->count; i++) {
        if (!progress_tick(heap->process->progress, "Reading asyncio tasks", i, tasks->count))
            return fail_cancelled(error);
        if (!group_task(&reporter, &tasks->items[i]))
            return fail_memory(error);
    }
    reporter.frames_left = FRAMES_WITH_VARIABLES;
    for (size_t i = 0; i < reporter.firsts.count; i++) {
        Task *task = &reporter.groups.groups.items[i].task;
        if (task->address)
            name_awaited(&reporter, reporter.firsts.items[i]->asyncio, task);
        if (with_variables && task->count == 1)
            add_variables(&reporter, reporter.firsts.items[i], task);
    }
    return (!attempt_failed() && task_groups_finish(&reporter.groups)) || fail_memory(error);
}
