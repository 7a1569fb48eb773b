#include "preload/tracer/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { FIRST_CHUNK = 8 << 10, LARGEST_CHUNK = 1 << 20, CALIBRATION_NS = 300000 };

static TraceHeader *_Atomic header;
static ino_t inode;

/* No descriptor stays open, since programs close or count them. These are raw system calls because
 * libc's would let the thread be cancelled. */
static int open_trace(struct stat *status)
{
    int fd = (int)syscall(SYS_openat, AT_FDCWD, gdbext_settings()->trace_path,
                          O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd >= 0 && fstat(fd, status) != 0)
        *status = (struct stat){0};
    return fd;
}

static void *map_and_close(int fd, bool usable, uint64_t offset, size_t size)
{
    void *memory = usable ? gdbext_map_file(fd, offset, size) : NULL;
    syscall(SYS_close, fd);
    return memory;
}

/* Reads both clocks at one moment: the tightest of a few tries, in case one is interrupted. */
static void read_clocks(uint64_t *ticks, uint64_t *ns)
{
    uint64_t tightest = UINT64_MAX;
    for (int i = 0; i < 4; i++) {
        uint64_t before = ticks_now(), now = monotonic_ns(), spread = ticks_now() - before;
        if (spread <= tightest) {
            tightest = spread;
            *ticks = before + spread / 2;
            *ns = now;
        }
    }
}

static uint64_t measure_ticks_per_second(void)
{
    uint64_t first_ticks, first_ns, ticks, ns;
    read_clocks(&first_ticks, &first_ns);
    /* The counter bounds the loop under a faked clock that stands still. */
    for (int i = 0; read_clocks(&ticks, &ns), ns - first_ns < CALIBRATION_NS && i < 100000; i++)
        continue;
    return ns > first_ns ? (uint64_t)(1e9 * (double)(ticks - first_ticks) / (double)(ns - first_ns))
                         : 1000000000;
}

static void complain(void)
{
    static atomic_flag done = ATOMIC_FLAG_INIT;
    const char *parts[] = {"gdbext: this process cannot record its calls in ",
                           gdbext_settings()->trace_path,
                           "; start it with `gdbext run --trace` and a file that it may write\n"};
    struct iovec line[3];
    for (size_t i = 0; i < 3; i++)
        line[i] = (struct iovec){(void *)parts[i], strlen(parts[i])};
    if (!atomic_flag_test_and_set(&done))
        syscall(SYS_writev, STDERR_FILENO, line, 3);
}

TraceHeader *gdbext_trace_header(void)
{
    if (header)
        return header;
    struct stat status;
    int fd = open_trace(&status);
    TraceHeader *mapped =
        fd < 0 ? NULL : map_and_close(fd, status.st_size >= TRACE_HEADER_BYTES, 0, sizeof *mapped);
    if (mapped && memcmp(mapped->magic, TRACE_MAGIC, sizeof mapped->magic) == 0 &&
        mapped->version == TRACE_VERSION) {
        if (!mapped->ticks_per_second)
            mapped->ticks_per_second = measure_ticks_per_second();
        inode = status.st_ino;
        header = mapped;
        return mapped;
    }
    if (mapped)
        munmap(mapped, sizeof *mapped);
    complain();
    return NULL;
}

/* Blocks are reserved first: a full disk must fail here, and not as SIGBUS at some later write. */
static int reserve(int fd, const struct stat *status, uint64_t offset, uint64_t size)
{
    struct rlimit limit;
    if (status->st_ino != inode)
        return ENOENT;
    if (offset + size > TRACE_MAX_BYTES ||
        (getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + size > limit.rlim_cur))
        return EFBIG;
    return posix_fallocate(fd, (off_t)offset, (off_t)size);
}

static int next_chunk(Chunk *chunk)
{
    struct stat status;
    int fd = open_trace(&status);
    if (fd < 0)
        return errno;
    uint64_t size = chunk->size ? chunk->size * (chunk->size < LARGEST_CHUNK ? 2 : 1) : FIRST_CHUNK;
    uint64_t offset = __atomic_fetch_add(&header->size, size, __ATOMIC_RELAXED);
    uint64_t into_page = offset % (uint64_t)getpagesize();
    int failure = reserve(fd, &status, offset, size);
    char *memory = map_and_close(fd, !failure, offset - into_page, size + into_page);
    if (!memory)
        return failure ? failure : ENOMEM;
    uint64_t start = (uint64_t)memory + into_page;
    *chunk = (Chunk){start, start + size, start - offset, size};
    return 0;
}

void *gdbext_new_record(Chunk *chunk, size_t size, uint32_t *id)
{
    void *record;
    while (!(record = record_in_chunk(chunk, size))) {
        int failure = chunk->exhausted ? 0 : next_chunk(chunk);
        if (failure)
            header->failure = (uint32_t)failure;
        if (failure || chunk->exhausted) {
            /* Retry later if descriptors ran out, but not if disk space did. */
            chunk->exhausted = failure != EMFILE && failure != ENFILE;
            return NULL;
        }
    }
    *id = (uint32_t)(((uint64_t)record - chunk->file_start) / TRACE_UNIT);
    return record;
}
