#include "preload/handler/workspace.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "preload/handler/system.h"

/* docs/handler.md lists these. */
enum {
    MAPPINGS = 1 << 16,
    PATH_BYTES = 1 << 20,
    MOVED_TEXT_BYTES = 1 << 19,
    KEPT_RANGES = 1 << 17,
    THREAD_SLOTS = 1 << 17,
    FULL = 1,
    REDUCED = 32, /* the reserve's tables are this many times smaller */
};

static void *reserve;

/* Returns the size of a workspace, and places the tables behind `crash` unless that is NULL. */
static size_t lay_out(Crash *crash, size_t divisor)
{
    size_t mappings = MAPPINGS / divisor,
           modules = MAX_MODULES / (divisor == FULL ? 1 : divisor / 4);
    size_t sizes[] = {mappings * sizeof(SlimMapping),
                      mappings * sizeof(SlimRange),
                      modules * sizeof(Module),
                      KEPT_RANGES / divisor * sizeof(SlimRange),
                      THREAD_SLOTS / divisor * sizeof(int),
                      PATH_BYTES / divisor,
                      SECRETS_FILTER_SIZE / divisor,
                      MOVED_TEXT_BYTES / divisor};
    void *tables[sizeof sizes / sizeof *sizes];
    size_t total = sizeof *crash;
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; total += sizes[i++])
        tables[i] = (void *)((uintptr_t)crash + total);
    if (!crash)
        return total;
    crash->maps.mappings = tables[0];
    crash->maps.mapping_capacity = mappings;
    crash->redactor.locals = tables[1];
    crash->maps.modules = tables[2];
    crash->maps.module_capacity = modules;
    crash->kept = (SlimRanges){.items = tables[3], .capacity = KEPT_RANGES / divisor};
    crash->threads.asked = tables[4];
    crash->threads.asked_capacity = THREAD_SLOTS / divisor;
    crash->maps.paths = tables[5];
    crash->maps.paths_capacity = sizes[5];
    crash->redactor.secrets = (Secrets){.filter = tables[6], .filter_size = sizes[6]};
    crash->redactor.moved_text = tables[7];
    crash->redactor.moved_capacity = sizes[7];
    return total;
}

static void *map(size_t divisor)
{
    size_t size = lay_out(NULL, divisor);
    void *space = system_map_unlocked(size);
    if (space)
        madvise(space, size, MADV_DONTDUMP);
    return space;
}

bool workspace_reserve(void)
{
    return reserve || (reserve = map(REDUCED));
}

void workspace_visit_reserve(SpaceVisitor *visit, void *context)
{
    if (reserve)
        visit(context, (uintptr_t)reserve, lay_out(NULL, REDUCED));
}

static Crash *open_at(void *space, size_t divisor)
{
    if (!space || mprotect(space, lay_out(NULL, divisor), PROT_READ | PROT_WRITE) != 0)
        return NULL;
    lay_out(space, divisor);
    return space;
}

static Crash *open_full(void)
{
    void *space = map(FULL);
    Crash *crash = open_at(space, FULL);
    if (space && !crash)
        munmap(space, lay_out(NULL, FULL));
    return crash;
}

Crash *workspace_open(void)
{
    Crash *crash = open_full();
    struct rlimit limit;
    /* With no limit on address space, it is the number of mappings that has run out. */
    if (!crash && errno == ENOMEM && reserve && getrlimit(RLIMIT_AS, &limit) == 0 &&
        limit.rlim_cur == RLIM_INFINITY) {
        munmap(reserve, lay_out(NULL, REDUCED));
        reserve = NULL;
        crash = open_full();
    }
    return crash || !workspace_reserve() ? crash : open_at(reserve, REDUCED);
}

void workspace_close(Crash *crash)
{
    size_t size = lay_out(NULL, crash == reserve ? REDUCED : FULL);
    if (crash != reserve)
        munmap(crash, size);
    else if (madvise(crash, size, MADV_DONTNEED) != 0)
        memset(crash, 0, size);
    workspace_reserve();
}
