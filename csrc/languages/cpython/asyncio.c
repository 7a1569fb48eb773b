#include "languages/cpython/asyncio.h"

#include <inttypes.h>

#include "languages/cpython/dicts.h"

enum { TASKS_MAX = 1 << 22, SLOTS_MAX = 16 * TASKS_MAX, BASES_MAX = 64, STRUCTURE_MAX = 1 << 24 };
enum { FUTURE_PENDING = 0, FUTURE_FINISHED = 2 };

typedef struct {
    Heap *heap;
    const Asyncio *asyncio;
    PythonTasks *tasks;
    Map seen;
    bool is_whole;
} Search;

static bool is_instance(Heap *heap, Object object, Object class)
{
    const Type *own = class ? type_of(heap, object) : NULL;
    Object type = own ? own->address : 0;
    for (unsigned depth = 0; type && type != class && depth < BASES_MAX; depth++)
        type = field_word(heap, type, PY_TYPE_BASE);
    return type && type == class;
}

/* UINT64_MAX if the dump lacks it. */
static uint64_t c_future_state(Heap *heap, const Asyncio *asyncio, Object future)
{
    uint64_t state;
    return dump_read_uint(heap->process->dump, future + asyncio->state, 4, &state) ? state
                                                                                   : UINT64_MAX;
}

bool future_is_done(Heap *heap, const Asyncio *asyncio, Object future)
{
    if (is_instance(heap, future, asyncio->c_future)) {
        uint64_t state = c_future_state(heap, asyncio, future);
        return state != FUTURE_PENDING && state <= FUTURE_FINISHED;
    }
    /* While it is pending, `_state` is only an attribute of the class. */
    return in_word_list("CANCELLED FINISHED", str_text(heap, attribute_of(heap, future, "_state")));
}

/* From 3.12 a C task keeps only the number of its default name, until that is asked for. */
static const char *name_text(Heap *heap, Object name)
{
    Int number;
    if (!int_open(heap, name, &number))
        return str_text(heap, name);
    return arena_printf(&heap->arena, "Task-%" PRIu64, int_low_word(heap, &number));
}

/* None has no members, and unlike its name, that shows without the interpreter's file. */
static Object unless_none(Heap *heap, Object object)
{
    const Type *type = type_of(heap, object);
    bool is_none = type && !(type->flags & IS_HEAP_TYPE) &&
                   field_word(heap, type->address, PY_TYPE_BASIC_SIZE) ==
                       field_address(heap, 0, PY_OBJECT_BODY);
    return is_none ? 0 : object;
}

/* False unless it can be read as a task. */
static bool read_task(Heap *heap, PythonTask *task)
{
    const Asyncio *asyncio = task->asyncio;
    Object object = task->address;
    struct {
        Object awaited, coroutine, name; /* in this order in every TaskObj */
    } own;
    bool is_c = is_instance(heap, object, asyncio->c_task);
    if (!is_c) {
        own.awaited = attribute_of(heap, object, "_fut_waiter");
        own.coroutine = attribute_of(heap, object, "_coro");
        own.name = attribute_of(heap, object, "_name");
    } else if (c_future_state(heap, asyncio, object) > FUTURE_FINISHED ||
               !dump_read_all(heap->process->dump, object + asyncio->coroutine - sizeof(Object),
                              &own, sizeof own)) {
        return false;
    }
    task->awaited = unless_none(heap, own.awaited);
    task->coroutine = own.coroutine;
    task->name = name_text(heap, own.name);
    return type_of(heap, task->coroutine) && (task->name || !is_c);
}

/* False if the search cannot go on. */
static bool add_task(Search *search, Object object)
{
    Heap *heap = search->heap;
    PythonTask task = {object, .asyncio = search->asyncio};
    if (search->tasks->count >= TASKS_MAX ||
        !progress_tick(heap->process->progress, "Reading asyncio tasks", search->tasks->count, 0))
        return false;
    /* An eager task is in two sets for a moment. */
    if (map_get(&search->seen, object) || future_is_done(heap, search->asyncio, object))
        return true;
    if (!read_task(heap, &task))
        search->is_whole = false;
    else if (!VEC_PUSH(search->tasks, task))
        return false;
    return map_put(&search->seen, object, search);
}

static void search_set(Search *search, Object set, bool is_weak)
{
    Heap *heap = search->heap;
    if (!set)
        return;
    SetWalk walk = walk_set(heap, set, SLOTS_MAX);
    while (walk_set_on(heap, &walk)) {
        /* The reference to a freed task points to None. */
        Object task = is_weak ? first_member(heap, walk.key) : walk.key;
        search->is_whole &= task != 0;
        if (unless_none(heap, task) && !add_task(search, task))
            break;
    }
    search->is_whole &= walk.next == walk.end;
}

static void search_list(Search *search, uint64_t head)
{
    Heap *heap = search->heap;
    CLEANUP(map_free) Map nodes = {0};
    uint64_t node = word_at(heap, head);
    while (node && node != head && map_add_new(&nodes, node) &&
           add_task(search, node - search->asyncio->node))
        node = word_at(heap, node);
    search->is_whole &= node == head;
}

/* _Py_AsyncioModuleDebugOffsets of Modules/_asynciomodule.c. */
typedef struct {
    uint64_t task_size, name, awaited_by, is_task, awaited_by_is_set, coroutine, node;
    uint64_t interpreter_size, interpreter_list;
    uint64_t thread_size, running_loop, running_task, thread_list;
} PublishedOffsets;

static bool is_published_offsets(Dump *dump, uint64_t address, uint64_t word, const void *task_size)
{
    PublishedOffsets found;
    return word == *(const uint64_t *)task_size &&
           dump_peek(dump, address, &found, sizeof found) == sizeof found &&
           found.name == found.coroutine + 8 && found.name < word && found.node < word &&
           found.awaited_by < found.is_task && found.is_task < found.coroutine &&
           found.interpreter_list < found.interpreter_size &&
           found.interpreter_size < STRUCTURE_MAX && found.thread_list < found.thread_size &&
           found.thread_size < STRUCTURE_MAX;
}

/* The structure has a section of its own, but its shape finds it without the module's file. */
static bool adopt_published_offsets(Heap *heap, Asyncio *asyncio, uint64_t task_size)
{
    Dump *dump = heap->process->dump;
    const Module *module = dump_module_at(dump, field_word(heap, asyncio->c_task, PY_TYPE_ITERATE));
    uint64_t address = module ? search_data(dump, module, is_published_offsets, &task_size) : 0;
    PublishedOffsets found;
    if (!address || !dump_read_all(dump, address, &found, sizeof found))
        return false;
    asyncio->state = found.is_task - sizeof(uint32_t);
    asyncio->coroutine = found.coroutine;
    asyncio->node = found.node;
    asyncio->interpreter_list = found.interpreter_list;
    asyncio->thread_list = found.thread_list;
    return true;
}

static bool find_c_layout(Heap *heap, Asyncio *asyncio)
{
    uint64_t size = field_word(heap, asyncio->c_task, PY_TYPE_BASIC_SIZE);
    asyncio->c_future = field_word(heap, asyncio->c_task, PY_TYPE_BASE);
    if (!has_field(heap, PY_TASK_STATE))
        return size && adopt_published_offsets(heap, asyncio, size);
    asyncio->state = field_address(heap, size, PY_TASK_STATE);
    asyncio->coroutine = field_address(heap, size, PY_TASK_COROUTINE);
    return asyncio->state < size;
}

/* Tasks are in a WeakSet, and from 3.12 in a plain set during an eager start. From 3.14 those of C
 * are instead in a list of their thread, which passes to the interpreter when the thread ends. */
bool find_tasks(Heap *heap, uint64_t interpreter, int64_t id, const Addresses *thread_states,
                PythonTasks *tasks)
{
    Object modules = field_word(heap, interpreter, PY_INTERPRETER_MODULES);
    Object module = walk_to(heap, walk_dict(heap, modules), "asyncio.tasks");
    if (!module)
        return true;
    Asyncio found = {id, generator_types(heap, modules), attribute_of(heap, module, "_CTask")};
    if (found.c_task && !find_c_layout(heap, &found))
        return false;
    const Asyncio *asyncio = arena_copy(&heap->arena, &found, sizeof found);

    if (!asyncio)
        return false;
    Search search = {heap, asyncio, tasks, .is_whole = true};
    Object weak =
        attribute_of(heap, module, "_scheduled_tasks") ?: attribute_of(heap, module, "_all_tasks");
    Object references = attribute_of(heap, weak, "data");
    search_set(&search, references, true);
    search_set(&search, attribute_of(heap, module, "_eager_tasks"), false);
    if (found.node) {
        search_list(&search, interpreter + found.interpreter_list);
        VEC_EACH (state, thread_states)
            search_list(&search, *state + found.thread_list);
    }
    map_free(&search.seen);
    return search.is_whole && (references || !weak);
}
