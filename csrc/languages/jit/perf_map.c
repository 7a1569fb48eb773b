#include "languages/jit/perf_map.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>

#include "base/bom.h"

enum { BLOCK = 64 << 10, RECENT_LINES = 64 };

typedef struct {
    Dump *dump;
    const Addresses *addresses;
    /* A segment tree over the addresses: each node has the offset, plus 1, of the name in the last
     * line that covers all of its addresses. So a line costs the same however many it covers. */
    uint64_t *latest;
    uint64_t lines; /* of code outside the modules */
    uint64_t
        mapped; /* a bit for each of the last such lines: whether the process had that memory */
} Scan;

static size_t count_below(const Addresses *addresses, uint64_t limit)
{
    const uint64_t *last = limit ? VEC_FLOOR(addresses, limit - 1) : NULL;
    return last ? (size_t)(last - addresses->items) + 1 : 0;
}

/* `line` ends with a NUL, and starts at `offset` in the file. */
static void scan_line(Scan *scan, const char *line, uint64_t offset)
{
    char *size_at, *name;
    uint64_t start = strtoull(skip_bom(line), &size_at, 16), size = strtoull(size_at, &name, 16);
    size_t gap = strspn(name, " \t");
    if (name == size_at || !gap || !name[gap] || name[gap] == '\r' || start + size <= start)
        return;
    if (!dump_module_at(scan->dump, start)) {
        scan->lines++;
        scan->mapped = scan->mapped << 1 | (dump_segment_at(scan->dump, start) != NULL);
    }
    size_t count = scan->addresses->count;
    size_t low = count + count_below(scan->addresses, start);
    size_t high = count + count_below(scan->addresses, start + size);
    for (offset += (uint64_t)(name + gap - line) + 1; low < high; low /= 2, high /= 2) {
        if (low % 2)
            scan->latest[low++] = offset;
        if (high % 2)
            scan->latest[--high] = offset;
    }
}

static void scan_file(Scan *scan, int fd, uint64_t file_size, char *block, Progress *progress)
{
    bool is_overlong = false; /* the block starts inside a line that did not fit in the last */
    for (uint64_t offset = 0; offset < file_size &&
                              progress_tick(progress, "Reading the perf map", offset, file_size);) {
        size_t size = read_at(fd, offset, block, BLOCK);
        char *line = block, *end = block + size;
        if (size < BLOCK)
            *end++ = '\n';
        for (char *stop; (stop = memchr(line, '\n', (size_t)(end - line))); line = stop + 1) {
            *stop = '\0';
            if (!is_overlong)
                scan_line(scan, line, offset + (uint64_t)(line - block));
            is_overlong = false;
        }
        is_overlong = line == block;
        offset = size < BLOCK ? file_size : offset + (is_overlong ? size : (size_t)(line - block));
    }
}

/* A pid is used again, and is always the same in a container. But addresses differ from run to run,
 * and the code that a process generated last is unlikely to have been unmapped. */
static bool is_of_another_run(const Scan *scan)
{
    return !scan->dump->lacks_map &&
           4 * (uint64_t)__builtin_popcountll(scan->mapped) < min_u64(scan->lines, RECENT_LINES);
}

static void take_names(PerfMap *map, const Scan *scan, int fd, Arena *arena)
{
    enum { NAME_MAX_SIZE = 4096 };
    size_t count = scan->addresses->count;
    for (size_t i = 0; i < count; i++) {
        uint64_t latest = 0;
        for (size_t node = count + i; node; node /= 2)
            latest = max_u64(latest, scan->latest[node]);
        char name[NAME_MAX_SIZE + 1];
        name[latest ? read_at(fd, latest - 1, name, NAME_MAX_SIZE) : 0] = '\0';
        const char *copy = *name ? arena_strndup(arena, name, strcspn(name, "\r\n")) : NULL;
        if (copy)
            map_add(&map->names, scan->addresses->items[i], copy);
    }
}

static int open_map(PerfMap *map, const Process *process, struct stat *status, Arena *arena)
{
    const char *name = arena_printf(arena, "perf-%d.map", process->dump->pid) ?: "";
    VEC_EACH (place, &process->session->options.folders) {
        bool is_map = fnmatch("perf-*.map", base_name(*place), FNM_CASEFOLD) == 0;
        if (is_map && strcasecmp(base_name(*place), name) != 0) {
            map->foreign = *place;
            continue;
        }
        const char *path = is_map ? *place : arena_printf(arena, "%s/%s", *place, name);
        int fd = path ? open_regular(AT_FDCWD, path, status) : -1;
        if (fd < 0 && (!path || means_absent(errno)))
            continue;
        map->path = path;
        map->fault = fd < 0 ? "it cannot be opened. Check its permissions" : NULL;
        return fd;
    }
    return -1;
}

void perf_map_read(PerfMap *map, Process *process, const Addresses *addresses, Arena *arena)
{
    struct stat status;
    AUTO_CLOSE int fd = open_map(map, process, &status, arena);
    if (fd < 0)
        return;
    AUTO_FREE uint64_t *latest = allocated(calloc(2 * addresses->count + 1, sizeof *latest));
    AUTO_FREE char *block = allocated(malloc(BLOCK));
    if (!latest || !block)
        return;
    Scan scan = {process->dump, addresses, latest};
    scan_file(&scan, fd, (uint64_t)status.st_size, block, process->progress);
    if (!scan.lines)
        map->fault = "it has no line of the form `START SIZE NAME`. Copy it again";
    else if (is_of_another_run(&scan))
        map->fault =
            "its addresses do not belong to this process. Use the map of the run that crashed";
    else
        take_names(map, &scan, fd, arena);
}
