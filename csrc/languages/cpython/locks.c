#include "languages/cpython/locks.h"

#include "languages/cpython/dicts.h"
#include "languages/cpython/process_state.h"

enum { STACK_SEARCHED = 1024, GLOBALS_MAX = 4096 };

void python_locks_free(PythonLocks *locks)
{
    map_free(&locks->known);
    map_free(&locks->joined);
    map_free(&locks->globals);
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

bool find_gil_wait(const Analysis *analysis, ThreadReport *thread)
{
    const Interpreter *interpreter = awaited_gil(analysis, thread);
    if (interpreter && interpreter->gil_holder != thread->tid) {
        thread->python->waits_for_gil = true;
        thread->waits_for = (Wait){.owner = interpreter->gil_holder, WAIT_GIL};
    }
    return interpreter != NULL;
}

static Heap *heap_of(const PythonLocks *locks)
{
    return locks->analysis->python->heap;
}

static uint64_t header_size(const Heap *heap)
{
    return field_address(heap, 0, PY_OBJECT_TYPE) + 8;
}

/* Peeks first, since most candidates are no objects. */
static WaitKind kind_of_lock(Heap *heap, Object object)
{
    Object address =
        dump_peek_word(heap->process->dump, field_address(heap, object, PY_OBJECT_TYPE));
    if (object % 8 || !address || address % 8 || !dump_segment_at(heap->process->dump, address))
        return WAIT_NONE;
    return type_is_named(heap, object, "_thread.RLock")  ? WAIT_PYTHON_RLOCK
           : type_is_named(heap, object, "_thread.lock") ? WAIT_PYTHON_LOCK
                                                         : WAIT_NONE;
}

static bool points_at(Heap *heap, Object object, uint64_t semaphore)
{
    uint64_t field = object + header_size(heap);
    return object && object % 8 == 0 && dump_peek_word(heap->process->dump, field) == semaphore &&
           kind_of_lock(heap, object) && word_at(heap, field);
}

/* An older lock's first member points at its semaphore. The method that waits has the lock in a
 * register, or has saved it on the stack. */
static Object lock_with_semaphore(Heap *heap, const Thread *thread, uint64_t semaphore)
{
    Dump *dump = heap->process->dump;
    for (unsigned i = 0; i < dump->arch->register_count; i++) {
        if (dump->arch->callee_saved >> i & 1 &&
            points_at(heap, thread->registers.value[i], semaphore))
            return thread->registers.value[i];
    }
    uint64_t words[STACK_SEARCHED / 8];
    size_t size = dump_peek(dump, thread->registers.value[dump->arch->sp], words, sizeof words);
    for (size_t i = 0; i < size / 8; i++) {
        if (points_at(heap, words[i], semaphore))
            return words[i];
    }
    return 0;
}

/* From 3.13, a thread parks on a semaphore on its own stack, which follows the address of the byte
 * that it waits on: a PyMutex or a PyEvent. Returns 0 unless that byte says that threads are
 * parked. */
static uint64_t parked_on(Heap *heap, const Thread *thread, uint64_t semaphore, uint8_t state)
{
    Dump *dump = heap->process->dump;
    uint64_t byte, sp = thread->registers.value[dump->arch->sp];
    if (heap->layout.of[PY_MINOR_VERSION] < 13 || semaphore - sp > STACK_SEARCHED)
        return 0;
    uint64_t address = dump_peek_word(dump, semaphore - 8);
    return dump_read_uint(dump, address, 1, &byte) && byte == state ? address : 0;
}

/* Thread.join parks on an event in a ThreadHandle. That starts with two list nodes, the thread's
 * ident, its pthread_t and a flag that says that it has one. */
static const Thread *joined_by_handle(PythonLocks *locks, uint64_t event)
{
    enum { IDENT = 32, HANDLE = 40, HAS_HANDLE = 48, EVENT = 57 };
    Dump *dump = locks->analysis->process.dump;
    uint64_t handle = event - EVENT, ident = handle % 8 ? 0 : dump_peek_word(dump, handle + IDENT);
    const Thread *thread = ident ? thread_with_handle(locks->threads, ident) : NULL;
    return thread && dump_word(dump, handle + HANDLE) == dump_word(dump, handle + IDENT) &&
                   (uint32_t)dump_word(dump, handle + HAS_HANDLE) == 1
               ? thread
               : NULL;
}

/* Before 3.13, Thread.join takes the thread's _tstate_lock, which its end releases. The main
 * thread's is released earlier, at the start of the interpreter's shutdown. */
static const Thread *joined_by_lock(PythonLocks *locks, Object lock)
{
    Heap *heap = heap_of(locks);
    const Python *python = locks->analysis->python;
    for (size_t i = 0; !locks->has_joined && i < python->threads.count; i++) {
        Object object = python->threads.items[i].object;
        Object own = object ? attribute_of(heap, object, "_tstate_lock") : 0;
        if (own)
            map_add(&locks->joined, own, &locks->threads->dump->threads.items[i]);
    }
    locks->has_joined = true;
    return map_get(&locks->joined, lock);
}

/* Its name among the globals of __main__. */
static const char *name_of_global(PythonLocks *locks, Object lock)
{
    Heap *heap = heap_of(locks);
    if (!locks->has_globals) {
        Object main = walk_to(heap, walk_dict(heap, locks->analysis->python->modules), "__main__");
        for (DictWalk entry = walk_attributes(heap, main);
             locks->globals.count < GLOBALS_MAX && walk_on(heap, &entry);) {
            if (entry.key && !map_get(&locks->globals, entry.value))
                map_add(&locks->globals, entry.value, (void *)(uintptr_t)entry.key);
        }
        locks->has_globals = true;
    }
    Object key = (uintptr_t)map_get(&locks->globals, lock);
    return key ? str_text(heap, key) : NULL;
}

static const Frame *innermost_python_frame(const PythonLocks *locks, const ThreadReport *thread)
{
    const Frames *guests =
        &locks->analysis->guests.items[thread->stack - locks->analysis->stacks.items];
    return guests->count ? guests->items : NULL;
}

static Wait wait_for_lock(PythonLocks *locks, const ThreadReport *thread, Object lock)
{
    Heap *heap = heap_of(locks);
    Wait wait = {.kind = kind_of_lock(heap, lock), .address = lock};
    const Frame *caller = innermost_python_frame(locks, thread);
    bool in_threading = caller && ends_with(caller->file, "/threading.py");
    const Thread *owner = NULL;
    if (wait.kind == WAIT_PYTHON_RLOCK) {
        uint64_t ident = word_at(heap, lock + header_size(heap) + 8);
        owner = ident ? thread_with_handle(locks->threads, ident) : NULL;
        if (ident && !owner && knows_all_handles(locks->threads))
            wait.owner_state = OWNER_GONE;
    } else if (in_threading && ends_with(caller->function, "wait")) {
        /* Condition.wait, and so Event and Queue, wait on a lock that they have just made. */
        return (Wait){.kind = WAIT_CONDITION};
    } else if (in_threading && (owner = joined_by_lock(locks, lock))) {
        return (Wait){.owner = owner->tid, WAIT_JOIN};
    }
    wait.owner = owner ? owner->tid : 0;
    wait.name = name_of_global(locks, lock);
    return wait;
}

static Wait wait_for_semaphore(PythonLocks *locks, const ThreadReport *thread, uint64_t semaphore)
{
    enum { LOCKED = 1, HAS_PARKED = 2 };
    Heap *heap = heap_of(locks);
    uint64_t mutex = parked_on(heap, thread->thread, semaphore, LOCKED | HAS_PARKED);
    uint64_t event = parked_on(heap, thread->thread, semaphore, HAS_PARKED);
    const Thread *joined = event ? joined_by_handle(locks, event) : NULL;
    if (joined)
        return (Wait){.owner = joined->tid, WAIT_JOIN};
    Object lock =
        mutex ? mutex - header_size(heap) : lock_with_semaphore(heap, thread->thread, semaphore);
    return lock && kind_of_lock(heap, lock) ? wait_for_lock(locks, thread, lock) : (Wait){0};
}

bool identify_python_lock(PythonLocks *locks, ThreadReport *thread)
{
    Wait *wait = &thread->waits_for;
    uint64_t posts;
    /* After a post, the lock is on its way to a waiter. musl marks waiters in the sign. */
    if (!dump_read_uint(locks->analysis->process.dump, wait->address, 4, &posts) ||
        (int32_t)posts > 0)
        return false;
    const Wait *known = map_get(&locks->known, wait->address);
    Wait found = known ? *known : wait_for_semaphore(locks, thread, wait->address);
    if (!found.kind)
        return false;
    if (!known)
        map_add_copy(&locks->known, wait->address, &found, sizeof found,
                     &locks->analysis->report.arena);
    found.timed = wait->timed;
    /* A waiter cannot own an RLock, or it would not wait. */
    if (found.kind == WAIT_PYTHON_RLOCK && found.owner == thread->tid)
        found.owner = 0;
    *wait = found;
    return true;
}
