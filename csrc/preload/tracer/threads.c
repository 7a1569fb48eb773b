#include "preload/tracer/threads.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/tracer/profile.h"

/* A new thread looks at this many rings for one that is free, so its cost does not grow with their
 * number, and about one ring in this many may lie idle. */
enum { RINGS_TRIED = 8 };

static Thread *first_thread(void)
{
    return (Thread *)__atomic_load_n(&gdbext_ring_root.threads, __ATOMIC_ACQUIRE);
}

/* Asks the kernel whether the owner has ended, since a thread still calls free after its last
 * destructor. */
static Thread *reuse_thread(uint32_t tid)
{
    static Thread *_Atomic next_to_try;
    Thread *thread = next_to_try, *first_tried = NULL;
    for (int i = 0; i < RINGS_TRIED; i++, thread = (Thread *)thread->ring.next) {
        thread = thread ? thread : first_thread();
        if (thread == first_tried)
            break;
        first_tried = first_tried ? first_tried : thread;
        next_to_try = (Thread *)thread->ring.next;
        uint32_t owner = LOAD(thread->ring.tid);
        bool ended = !owner || owner == tid ||
                     (syscall(SYS_tgkill, getpid(), owner, 0) != 0 && errno == ESRCH);
        if (ended && __atomic_compare_exchange_n(&thread->ring.tid, &owner, tid, false,
                                                 __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
            return thread;
    }
    return NULL;
}

static size_t grown_size(uint32_t growth)
{
    return (FIRST_FRAMES * sizeof(RingFrame)) << (growth + 1);
}

static void empty_thread(Thread *thread)
{
    static _Atomic uint64_t serial;
    uint64_t calls = ring_sequence(thread->ring.position), capacity = thread->ring.capacity;
    thread->ring.position = 0;
    for (uint64_t i = 0; i <= calls && i < capacity; i++)
        thread->calls[i].position = 0;
    thread->first_frames[0] = (RingFrame){.sp = UINT64_MAX};
    thread->ring.frames = (uint64_t)thread->first_frames;
    thread->ring.serial = ++serial;
    thread->ring.dropped = 0;
    thread->max_depth = FIRST_FRAMES - 2;
    thread->handler.depth = 0;
    for (; thread->growths; thread->growths--)
        munmap(thread->grown_frames[thread->growths - 1], grown_size(thread->growths - 1));
}

static Thread *new_thread(uint32_t tid, uint32_t capacity)
{
    Thread *thread = gdbext_map(sizeof *thread + capacity * sizeof(RingCall));
    if (!thread)
        return NULL;
    thread->ring = (RingThread){.calls = (uint64_t)thread->calls, .capacity = capacity, .tid = tid};
    while (!__atomic_compare_exchange_n(&gdbext_ring_root.threads, &thread->ring.next,
                                        (uint64_t)thread, true, __ATOMIC_RELEASE, __ATOMIC_RELAXED))
        continue;
    return thread;
}

Thread *gdbext_attach_thread(void)
{
    static THREAD_LOCAL bool out_of_memory;
    if (gdbext_is_quiet || out_of_memory)
        return NULL;
    QUIET Quiet quiet = gdbext_begin_quiet();
    const Settings *settings = gdbext_settings();
    if (quiet.thread || !settings)
        return quiet.thread;
    uint32_t tid = gdbext_own_tid();
    Thread *thread = reuse_thread(tid);
    thread = thread ? thread : new_thread(tid, settings->ring_calls);
    if (!thread) {
        out_of_memory = true;
        return NULL;
    }
    empty_thread(thread);
    gdbext_ring_root.version = RING_VERSION;
    gdbext_ring_root.magic = RING_MAGIC;
    if (settings->trace_path[0])
        gdbext_profile_attach(thread);
    return quiet.thread = thread;
}

bool gdbext_grow_frames(Thread *thread)
{
    if (thread->growths == FRAME_GROWTHS)
        return false;
    QUIET Quiet quiet = gdbext_begin_quiet();
    if (ring_depth(thread->ring.position) < thread->max_depth)
        return true;
    size_t size = grown_size(thread->growths);
    RingFrame *frames = gdbext_map(size);
    if (!frames)
        return false;
    memcpy(frames, (const void *)thread->ring.frames, size / 2);
    thread->grown_frames[thread->growths++] = frames;
    thread->ring.frames = (uint64_t)frames;
    /* Readers look one frame past the innermost. */
    thread->max_depth = (uint32_t)(size / sizeof *frames - 2);
    return true;
}

static void after_fork_in_child(void)
{
    QUIET Quiet quiet = gdbext_begin_quiet();
    for (Thread *thread = first_thread(); thread; thread = (Thread *)thread->ring.next)
        thread->ring.tid = thread == quiet.thread ? gdbext_own_tid() : 0;
    gdbext_profile_after_fork();
}

__attribute__((constructor(101))) static void watch_forks(void)
{
#ifdef __GLIBC__
    /* glibc's pthread_atfork is a stub that calls this, which a child that uses musl lacks. */
    typedef int Register(void (*)(void), void (*)(void), void (*)(void), void *);
    extern Register __register_atfork __attribute__((weak));
    Register *add = __register_atfork ?: (Register *)dlsym(RTLD_DEFAULT, "pthread_atfork");
    if (add)
        add(NULL, NULL, after_fork_in_child, NULL);
#else
    pthread_atfork(NULL, NULL, after_fork_in_child);
#endif
}
