/* Wraps mlockall. With MCL_CURRENT the kernel would count the signal stacks against RLIMIT_MEMLOCK,
 * and fill them: 40 threads would take all of the usual 8 MB. */
#include <dlfcn.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "preload/handler/seccomp.h"
#include "preload/handler/stack_pool.h"
#include "preload/handler/workspace.h"

enum { LOCK_ALL_ON_FAULT = 4, LOCK_ON_FAULT = 1, LINE_BYTES = PATH_MAX + 128 };

static void each_own_space(SpaceVisitor *visit, void *context)
{
    stack_pool_each(visit, context);
    workspace_visit_reserve(visit, context);
}

static void unlock(void *unused, uintptr_t start, size_t size)
{
    syscall(SYS_munlock, start, size);
}

/* The kernel lists one of our mappings and a like one beside it as one. */
static void cut_out(void *context, uintptr_t start, size_t size)
{
    SlimRange *range = context;
    if (range->start >= start && range->start < start + size)
        range->start = start + size < range->end ? start + size : range->end;
    else if (range->end > start && range->end <= start + size)
        range->end = start;
}

/* Empty if the line is of our own mapping, or of the kernel's page above the address space. */
static SlimRange programs_part(const char *line)
{
    if (strstr(line, " [vsyscall]"))
        return (SlimRange){0};
    SlimRange range = maps_parse_range(&line);
    each_own_space(cut_out, &range);
    return range;
}

static void add_size(void *total, const char *line)
{
    SlimRange range = programs_part(line);
    *(uint64_t *)total += range.end - range.start;
}

/* Like mlockall, it passes over what cannot be filled, such as a guard page. */
static void lock(void *flags, const char *line)
{
    SlimRange range = programs_part(line);
    uintptr_t start = range.start, size = range.end - range.start;
    if (*(int *)flags & LOCK_ALL_ON_FAULT)
        syscall(SYS_mlock2, start, size, LOCK_ON_FAULT);
    else
        syscall(SYS_mlock, start, size);
}

static __attribute__((noinline)) bool lock_each_mapping(int flags)
{
    char text[LINE_BYTES];
    uint64_t total = 0;
    struct rlimit limit;
    maps_each_line(text, sizeof text, add_size, &total);
    if (!total || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || total > limit.rlim_cur)
        return false;
    maps_each_line(text, sizeof text, lock, &flags);
    return !(flags & MCL_FUTURE) || syscall(SYS_mlockall, flags & ~MCL_CURRENT) == 0;
}

EXPORTED int mlockall(int flags)
{
    int saved_errno = errno;
    /* A sanitizer's does nothing, or it would fill terabytes. A static program has no next one. */
    int (*next)(int) = dlsym(RTLD_NEXT, "mlockall");
    int result = next ? next(flags) : (int)syscall(SYS_mlockall, flags);
    if (!(flags & MCL_CURRENT) || seccomp_is_likely() || (result != 0 && errno != ENOMEM))
        return result;
    if (result == 0)
        each_own_space(unlock, NULL);
    else if (lock_each_mapping(flags))
        result = 0;
    errno = result == 0 ? saved_errno : ENOMEM;
    return result;
}
