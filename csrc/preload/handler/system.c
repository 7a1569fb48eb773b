#include "preload/handler/system.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>

/* From linux/futex.h, which musl's compiler lacks. */
enum { FUTEX_WAIT_PRIVATE = 128, FUTEX_WAKE_PRIVATE = 129 };

typedef struct {
    long seconds, nanoseconds;
} KernelTime;

typedef struct {
    uint64_t inode, offset;
    uint16_t size;
    uint8_t type;
    char name[];
} DirectoryEntry;

static KernelAction libc_action;

static KernelTime kernel_time(int duration_ms)
{
    return (KernelTime){duration_ms / 1000, duration_ms % 1000 * 1000000L};
}

int system_pid(void)
{
    return (int)syscall(SYS_getpid);
}

int system_tid(void)
{
    return (int)syscall(SYS_gettid);
}

int system_open(const char *path, int flags)
{
    return system_open_at(AT_FDCWD, path, flags);
}

int system_open_at(int folder, const char *path, int flags)
{
    /* A path may have come to name a FIFO or a terminal. */
    flags |= O_CLOEXEC | O_NONBLOCK | O_NOCTTY | O_LARGEFILE;
    return (int)syscall(SYS_openat, folder, path, flags, 0600);
}

void system_close(int fd)
{
    syscall(SYS_close, fd);
}

bool system_write_all(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        long written = syscall(SYS_write, fd, (const char *)bytes + done, size - done);
        if (written < 0 && errno == EINTR)
            continue;
        if (written <= 0)
            return false;
        done += written;
    }
    return true;
}

void system_list_begin(Listing *listing, int folder)
{
    syscall(SYS_lseek, folder, 0L, SEEK_SET);
    listing->fd = folder;
    listing->size = listing->position = 0;
}

const char *system_list_next(Listing *listing)
{
    if (listing->position == listing->size) {
        listing->position = 0;
        listing->size =
            syscall(SYS_getdents64, listing->fd, listing->entries, sizeof listing->entries);
    }
    if (listing->size <= 0)
        return NULL;
    const DirectoryEntry *entry = (const void *)(listing->entries + listing->position);
    listing->position += entry->size;
    return entry->name;
}

static void *map_nothing(size_t size)
{
    void *space = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return space == MAP_FAILED ? NULL : space;
}

void *system_map_unlocked(size_t size)
{
    void *space = map_nothing(size);
    /* Only locked memory refuses this advice. Other programs are spared the calls below, which
     * their seccomp filter may not allow. */
    if (space ? madvise(space, size, MADV_DONTNEED) == 0 : errno != EAGAIN)
        return space;
    /* Over the limit, start with one page: a mapping that grows keeps its flags. */
    size_t so_far = space ? size : 1;
    if (!space && !(space = map_nothing(so_far)))
        return NULL;
    syscall(SYS_munlock, space, so_far);
    void *grown = mremap(space, so_far, size, MREMAP_MAYMOVE);
    if (grown != MAP_FAILED)
        return grown;
    munmap(space, so_far);
    return NULL;
}

void system_action(int signal, const KernelAction *action, KernelAction *old)
{
    syscall(SYS_rt_sigaction, signal, action, old, sizeof(uint64_t));
}

void system_learn_restorer(int signal)
{
    system_action(signal, NULL, &libc_action);
}

void system_catch(int signal, SignalHandler *handler, KernelAction *old)
{
    KernelAction action = libc_action;
    action.handler = handler;
    action.flags |= SA_SIGINFO | SA_ONSTACK | SA_RESTART;
    action.mask[0] = action.mask[1] = UINT32_MAX;
    system_action(signal, &action, old);
}

uint64_t system_set_blocked(uint64_t signals)
{
    uint64_t old = 0;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &signals, &old, sizeof signals);
    return old;
}

int64_t system_now_ms(void)
{
    KernelTime now = {0};
    syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
    return (int64_t)now.seconds * 1000 + now.nanoseconds / 1000000;
}

void system_wait_while(atomic_int *word, int value, int limit_ms)
{
    KernelTime limit = kernel_time(limit_ms);
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, &limit);
}

void system_wake_all(atomic_int *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void system_sleep_ms(int duration)
{
    KernelTime time = kernel_time(duration);
    syscall(SYS_nanosleep, &time, NULL);
}

bool system_wait_child(int child, int64_t deadline_ms)
{
    while (syscall(SYS_wait4, child, NULL, WNOHANG | __WALL, NULL) == 0) {
        if (system_now_ms() >= deadline_ms)
            return false;
        system_sleep_ms(1);
    }
    return true;
}

/* glibc's other name for it, which ThreadSanitizer does not take for a fork. It is weak, because
 * LD_PRELOAD also reaches children that use musl, whose loader stops at a missing symbol. */
extern __typeof__(clone) __clone __attribute__((weak));

#ifdef __GLIBC__
#define CLONE (__clone ? __clone : clone)
#else
#define CLONE clone
#endif

int system_spawn(int (*function)(void *), void *stack_top, int flags, void *argument)
{
    return CLONE(function, stack_top, flags, argument);
}

uintptr_t system_clone_address(void)
{
    return (uintptr_t)CLONE;
}
