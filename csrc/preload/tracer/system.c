#include "preload/tracer/system.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))
/* The kernel kills a process that faults with the signal held, so no crash handler would run. */
#define FAULTS                                                                                     \
    (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) |          \
     SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS))

THREAD_LOCAL bool gdbext_is_quiet;

Quiet gdbext_begin_quiet(void)
{
    Quiet quiet = {.error = errno};
    uint64_t held = ~FAULTS;
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &held, &quiet.signals, sizeof held);
    gdbext_is_quiet = true;
    quiet.thread = gdbext_thread;
    gdbext_thread = NULL;
    return quiet;
}

void gdbext_end_quiet(const Quiet *quiet)
{
    gdbext_thread = quiet->thread;
    gdbext_is_quiet = false;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &quiet->signals, NULL, sizeof quiet->signals);
    errno = quiet->error;
}

/* Not through libc: ThreadSanitizer would see the memory pass between threads, and not how. */
void *gdbext_map_file(int fd, uint64_t offset, size_t size)
{
    long flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    long memory =
        syscall(SYS_mmap, NULL, size, (long)(PROT_READ | PROT_WRITE), flags, (long)fd, offset);
    return memory == -1 ? NULL : (void *)memory;
}

void *gdbext_map(size_t size)
{
    return gdbext_map_file(-1, 0, size);
}

static uint64_t number_from(const char *variable, uint64_t usual)
{
    const char *text = secure_getenv(variable);
    if (!text || *text < '0' || *text > '9')
        return usual;
    char *end;
    uint64_t number = strtoull(text, &end, 10);
    return *end ? usual : number;
}

static Settings settings;
static bool settings_known;

/* Runs early, since programs change their environment; a hook that is earlier still calls it. */
__attribute__((constructor(101))) static void read_settings(void)
{
    if (settings_known)
        return;
    uint64_t wanted = number_from("GDBEXT_RING_CALLS", 1024);
    settings.ring_calls = 16;
    while (settings.ring_calls < wanted && settings.ring_calls < RING_MAX_CALLS)
        settings.ring_calls *= 2;
    settings.max_paths = number_from("GDBEXT_TRACE_PATHS", 500000);
    settings.max_spans = number_from("GDBEXT_TRACE_TIMELINE", 250000);
    const char *path = secure_getenv("GDBEXT_TRACE");
    if (path)
        memcpy(settings.trace_path, path, strnlen(path, PATH_MAX - 1));
    settings_known = true;
}

const Settings *gdbext_settings(void)
{
    if (environ)
        read_settings();
    return settings_known ? &settings : NULL;
}

uint32_t gdbext_own_tid(void)
{
    return (uint32_t)syscall(SYS_gettid);
}
