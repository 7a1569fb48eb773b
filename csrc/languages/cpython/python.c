#include "languages/cpython/python.h"

#include "languages/cpython/asyncio.h"
#include "languages/cpython/dicts.h"
#include "languages/cpython/frames.h"
#include "languages/cpython/states.h"
#include "languages/cpython/values.h"

enum { INTERPRETERS_MAX = 1 << 16, STATES_MAX = 1 << 20, HANDLERS_MAX = 1 << 12 };

#define ADVICE "Use a full core if there is one, or try gdb's py-bt."

typedef struct {
    Python *python;
    Heap *heap;
    Progress *progress;
    ThreadStates states;
    Map seen; /* interpreters, thread states and frames */
    bool lists_damaged, tasks_damaged;
} Walk;

static void free_walk(Walk *walk)
{
    free_states(&walk->states);
    map_free(&walk->seen);
}

__attribute__((format(printf, 2, 3))) static void warn(Python *python, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *warning = arena_vprintf(&python->heap->arena, format, arguments);
    va_end(arguments);
    if (warning)
        VEC_ADD(&python->warnings, warning);
}

static bool find_layout(Python *python, Process *process)
{
    const PythonWhereabouts *where = &python->where;
    Layout *layout = &python->heap->layout;
    const char *name = where->module->name;
    if (process->dump->arch->word != 8)
        warn(python, "No Python frames: %s is a 32-bit build. Try gdb's py-bt.", name);
    else if (!where->runtime && !process_binary(process, where->module)->code)
        warn(python,
             "No Python frames: they need the file %s. Name its folder with --symbols, or use "
             "--sysroot.",
             name);
    else if (!where->runtime || !where->is_final ||
             !layout_for(where->minor, where->free_threaded, layout))
        warn(python,
             "No Python frames: the layout of %s (%s%s%s) is unknown. For a version before 3.8 "
             "try gdb's py-bt; for a new one, update gdbext.",
             name, *where->version ? "CPython " : "no version found", where->version,
             where->free_threaded ? ", free-threaded" : "");
    else if (!layout_adopt_published(layout, process->dump, where->runtime))
        warn(python, "No Python frames: _PyRuntime in %s is damaged or not in the dump. " ADVICE,
             name);
    else
        return true;
    return false;
}

static void read_states(Walk *walk, uint64_t interpreter, int64_t id)
{
    Heap *heap = walk->heap;
    for (uint64_t address = field_word(heap, interpreter, PY_INTERPRETER_THREADS); address;
         address = field_word(heap, address, PY_THREAD_NEXT)) {
        ThreadState state = {0, address, field_word(heap, address, PY_THREAD_IDENT),
                             field_word(heap, address, PY_THREAD_TID)};
        if (field_word(heap, address, PY_THREAD_INTERPRETER) != interpreter ||
            walk->states.count >= STATES_MAX || !map_add_new(&walk->seen, address) ||
            !progress_tick(walk->progress, "Reading Python frames", walk->states.count, 0) ||
            !VEC_PUSH(&walk->states, state)) {
            walk->lists_damaged = true;
            return;
        }
        ThreadState *added = VEC_LAST(&walk->states);
        added->is_damaged = !read_frames(heap, address, id, &walk->seen, &added->frames);
    }
}

static Interpreter describe_interpreter(Heap *heap, uint64_t runtime, uint64_t address)
{
    uint64_t gil = has_field(heap, PY_RUNTIME_GIL) ? field_address(heap, runtime, PY_RUNTIME_GIL)
                                                   : field_word(heap, address, PY_INTERPRETER_GIL);
    uint64_t gc = has_field(heap, PY_RUNTIME_GC) ? field_address(heap, runtime, PY_RUNTIME_GC)
                                                 : field_address(heap, address, PY_INTERPRETER_GC);
    return (Interpreter){(int64_t)field_word(heap, address, PY_INTERPRETER_ID), gil,
                         .gil_end = gil ? field_address(heap, gil, PY_GIL_SIZE) : 0,
                         .collecting = field_uint(heap, gc, PY_GC_COLLECTING, 4) == 1};
}

static void read_interpreters(Walk *walk)
{
    Python *python = walk->python;
    Heap *heap = walk->heap;
    Dump *dump = heap->process->dump;
    uint64_t runtime = python->where.runtime, address, id;
    uint64_t link = field_address(heap, runtime, PY_RUNTIME_INTERPRETERS);
    while (dump_read_uint(dump, link, 8, &address)) {
        if (!address)
            return;
        if (!dump_read_uint(dump, field_address(heap, address, PY_INTERPRETER_ID), 8, &id) ||
            id > INT32_MAX || python->interpreters.count >= INTERPRETERS_MAX ||
            !map_add_new(&walk->seen, address) ||
            !VEC_PUSH(&python->interpreters, describe_interpreter(heap, runtime, address)))
            break;
        if (id == 0)
            python->modules = field_word(heap, address, PY_INTERPRETER_MODULES);
        size_t first_state = walk->states.count;
        read_states(walk, address, (int64_t)id);
        AUTO_VEC Addresses states = {0};
        for (size_t i = first_state; i < walk->states.count; i++)
            VEC_ADD(&states, walk->states.items[i].address);
        walk->tasks_damaged |= !find_tasks(heap, address, (int64_t)id, &states, &python->tasks);
        link = field_address(heap, address, PY_INTERPRETER_NEXT);
    }
    walk->lists_damaged = true;
}

/* A generator that handles nothing leaves its caller's exception in force. */
static PythonException handled_exception(Heap *heap, uint64_t state)
{
    PythonException found = {0};
    uint64_t item = field_word(heap, state, PY_THREAD_HANDLED);
    for (size_t i = 0; item && !found.type && i < HANDLERS_MAX; i++) {
        found = describe_python_exception(heap, 0, field_word(heap, item, PY_HANDLED_VALUE));
        item = field_word(heap, item, PY_HANDLED_PREVIOUS);
    }
    return found;
}

static void add_state(Heap *heap, const ThreadState *state, PythonThread *thread)
{
    thread->present = true;
    thread->is_damaged |= state->is_damaged;
    VEC_EACH (frame, &state->frames)
        VEC_ADD(&thread->frames, *frame);
    if (!thread->raising.type)
        thread->raising =
            describe_python_exception(heap, field_word(heap, state->address, PY_THREAD_RAISED_TYPE),
                                      field_word(heap, state->address, PY_THREAD_RAISED));
    if (!thread->handling.type)
        thread->handling = handled_exception(heap, state->address);
}

static void gather_threads(Walk *walk, const Stack *stacks)
{
    Python *python = walk->python;
    Process *process = walk->heap->process;
    size_t homeless = 0, damaged = 0;
    VEC_EACH (state, &walk->states) {
        if (state->thread != UNPLACED)
            add_state(walk->heap, state, &python->threads.items[state->thread]);
        else
            homeless += state->frames.count != 0;
    }
    int first_damaged = 0;
    for (size_t i = 0; i < python->threads.count; i++) {
        PythonThread *thread = &python->threads.items[i];
        place_frames(process, python->where.module, &stacks[i], thread);
        if (thread->is_damaged && !damaged++)
            first_damaged = process->dump->threads.items[i].tid;
    }
    if (damaged)
        warn(python,
             "The Python frames of thread %d%s end early: the rest is damaged or not in the "
             "dump. " ADVICE,
             first_damaged, damaged > 1 ? " and others" : "");
    if (homeless)
        warn(python, "%zu Python stack%s left out, because no thread in the dump runs %s.",
             homeless, homeless > 1 ? "s are" : " is", homeless > 1 ? "them" : "it");
}

/* Before 3.12, a switch of interpreters changes the current state but not the GIL's holder. */
static void find_gil_holders(Walk *walk)
{
    Python *python = walk->python;
    Heap *heap = walk->heap;
    CLEANUP(map_free) Map by_address = {0};
    VEC_EACH (state, &walk->states)
        map_add(&by_address, state->address, state);
    uint64_t current = field_word(heap, python->where.runtime, PY_RUNTIME_CURRENT);
    VEC_EACH (interpreter, &python->interpreters) {
        uint64_t gil = interpreter->gil;
        const ThreadState *holder = map_get(&by_address, field_word(heap, gil, PY_GIL_HOLDER))
                                        ?: map_get(&by_address, current);
        if (field_uint(heap, gil, PY_GIL_LOCKED, 4) != 1 || !holder || holder->thread == UNPLACED)
            continue;
        python->threads.items[holder->thread].holds_gil = true;
        interpreter->gil_holder = heap->process->dump->threads.items[holder->thread].tid;
    }
}

/* threading._active maps each ident to a Thread. */
static void name_threads(Walk *walk)
{
    Heap *heap = walk->heap;
    CLEANUP(map_free) Map by_ident = {0};
    VEC_EACH (state, &walk->states) {
        if (state->thread != UNPLACED && !state->is_lent)
            map_add(&by_ident, state->ident, &walk->python->threads.items[state->thread]);
    }
    Object threading = walk_to(heap, walk_dict(heap, walk->python->modules), "threading");
    Object active = attribute_of(heap, threading, "_active");
    for (DictWalk entry = walk_dict(heap, active); walk_on(heap, &entry);) {
        Int key;
        PythonThread *thread =
            int_open(heap, entry.key, &key) ? map_get(&by_ident, int_low_word(heap, &key)) : NULL;
        if (!thread || thread->name)
            continue;
        thread->object = entry.value;
        thread->name = str_text(heap, attribute_of(heap, entry.value, "_name"));
    }
}

bool python_read(Python *python, Process *process, const Stack *stacks, Error *error)
{
    Dump *dump = process->dump;
    *python = (Python){.where = locate_python(process, stacks, dump->threads.count)};
    if (!python->where.module)
        return true;
    Heap *heap = python->heap = allocated(calloc(1, sizeof *heap));
    if (!heap)
        return fail_memory(error);
    heap->process = process;
    CLEANUP(free_walk) Walk walk = {python, heap, process->progress};
    bool is_known = find_layout(python, process);
    if (is_known)
        read_interpreters(&walk);
    python->is_unreadable = !is_known || walk.lists_damaged;
    if (walk.lists_damaged)
        warn(python,
             "Python frames are missing: the interpreter's list of threads is damaged or not "
             "in the dump. " ADVICE);
    if (walk.tasks_damaged)
        warn(python, "asyncio tasks may be missing: their list is damaged, not in the dump, or "
                     "past the limit. Use a full core if there is one.");
    if (python->interpreters.count) {
        if (!VEC_RESERVE(&python->threads, dump->threads.count) ||
            !match_states(dump, stacks, python->interpreters.count > 1, &walk.states))
            return fail_memory(error);
        while (python->threads.count < dump->threads.count)
            python->threads.items[python->threads.count++] = (PythonThread){0};
        gather_threads(&walk, stacks);
        find_gil_holders(&walk);
        name_threads(&walk);
    }
    return !attempt_failed() || fail_memory(error);
}

void python_free(Python *python)
{
    VEC_EACH (thread, &python->threads)
        VEC_FREE(&thread->frames);
    VEC_FREE(&python->threads);
    VEC_FREE(&python->tasks);
    VEC_FREE(&python->interpreters);
    VEC_FREE(&python->warnings);
    if (python->heap)
        heap_free(python->heap);
    free(TAKE(python->heap));
}
