/* System calls for a process that has crashed. They go straight to the kernel: libc's wrappers may
 * be cancellation points, or replaced by a sanitizer or by another preloaded library. */
#pragma once

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

/* For a function that stands in for libc's. */
#define EXPORTED __attribute__((visibility("default")))

typedef void SignalHandler(int signal, siginfo_t *info, void *context);

/* The kernel's struct sigaction. */
typedef struct {
    SignalHandler *handler;
    unsigned long flags;
    void (*restorer)(void);
    uint32_t mask[2];
} KernelAction;

#define ALL_SIGNALS (~UINT64_C(0))
#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))

int system_pid(void);
int system_tid(void);
int system_open(const char *path, int flags);
int system_open_at(int folder, const char *path, int flags);
void system_close(int fd);
bool system_write_all(int fd, const void *bytes, size_t size);

typedef struct {
    int fd;
    long size, position;
    _Alignas(8) char entries[1 << 13];
} Listing;

void system_list_begin(Listing *listing, int folder);
/* The next name in the folder, or NULL. */
const char *system_list_next(Listing *listing);

/* Address space that cannot be accessed yet, and that mlockall(MCL_FUTURE) neither fills nor
 * counts. NULL if there is none. */
void *system_map_unlocked(size_t size);
typedef void SpaceVisitor(void *context, uintptr_t start, size_t size);

/* Notes how libc has set up `signal`, which must have a handler: `system_catch` needs its way of
 * returning from one. */
void system_learn_restorer(int signal);
/* `handler` runs on the alternate stack, with all signals blocked. */
void system_catch(int signal, SignalHandler *handler, KernelAction *old);
void system_action(int signal, const KernelAction *action, KernelAction *old);
/* Returns the mask that was in force. */
uint64_t system_set_blocked(uint64_t signals);

int64_t system_now_ms(void); /* monotonic */
void system_sleep_ms(int duration);
/* Sleeps while `*word` is `value`, for `limit_ms` at most. */
void system_wait_while(atomic_int *word, int value, int limit_ms);
void system_wake_all(atomic_int *word);
/* Waits for a child. At the deadline, returns false and leaves it running. If signals are blocked
 * it leaves errno alone, which a child that shares the memory is using. */
bool system_wait_child(int child, int64_t deadline_ms);
/* clone(2). */
int system_spawn(int (*function)(void *), void *stack_top, int flags, void *argument);
/* Where libc has that function, in which each thread begins. */
uintptr_t system_clone_address(void);
