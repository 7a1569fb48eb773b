/* A library for LD_PRELOAD that makes the Nth allocation, open, read, write or mmap fail. Forked
 * children share the count. tests/support/sweep.py drives it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);

static struct {
    atomic_long seen;
    long victim;
    bool counts_memory;
} * shared;

/* Python's own allocations are not the product's, and the loader ends a process that lacks one. */
static struct {
    uintptr_t start, end;
} exempt[2];
int in_engine;

static int find_exempt(struct dl_phdr_info *object, size_t size, void *python)
{
    for (const ElfW(Phdr) *at = object->dlpi_phdr; at < object->dlpi_phdr + object->dlpi_phnum;
         at++) {
        uintptr_t start = object->dlpi_addr + at->p_vaddr;
        bool is_python = (uintptr_t)python - start < at->p_memsz;
        if (at->p_type == PT_LOAD && (at->p_flags & PF_X) &&
            (is_python || object->dlpi_addr == getauxval(AT_BASE))) {
            exempt[is_python].start = start;
            exempt[is_python].end = start + at->p_memsz;
        }
    }
    return 0;
}

/* Counts from 1, either allocations or the other calls. With 0, nothing fails. */
void refuse(long victim, bool counts_memory)
{
    dl_iterate_phdr(find_exempt, dlsym(RTLD_DEFAULT, "PyMem_Malloc"));
    __typeof__(shared) fresh =
        mmap(NULL, sizeof *fresh, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    fresh->victim = victim;
    fresh->counts_memory = counts_memory;
    shared = fresh;
}

/* Returns how many calls there were. */
long stop_refusing(void)
{
    long seen = shared->seen;
    shared = NULL;
    return seen;
}

static bool fails(bool is_memory, int code)
{
    if (!shared || shared->counts_memory != is_memory || ++shared->seen != shared->victim)
        return false;
    errno = code;
    return true;
}

static bool lacks_memory(void *caller)
{
    for (size_t i = 0; i < 2; i++) {
        if ((uintptr_t)caller >= exempt[i].start && (uintptr_t)caller < exempt[i].end)
            return false;
    }
    return in_engine && fails(true, ENOMEM);
}

#define LACKS_MEMORY lacks_memory(__builtin_return_address(0))

void *malloc(size_t size)
{
    return LACKS_MEMORY ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return LACKS_MEMORY ? NULL : __libc_calloc(count, size);
}

void *realloc(void *old, size_t size)
{
    return size && LACKS_MEMORY ? NULL : __libc_realloc(old, size);
}

int posix_memalign(void **result, size_t alignment, size_t size)
{
    return LACKS_MEMORY || !(*result = __libc_memalign(alignment, size)) ? ENOMEM : 0;
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    return fd >= 0 && fails(false, ENOMEM)
               ? MAP_FAILED
               : (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
}

ssize_t read(int fd, void *buffer, size_t size)
{
    return fails(false, EIO) ? -1 : syscall(SYS_read, fd, buffer, size);
}

ssize_t pread(int fd, void *buffer, size_t size, off_t offset)
{
    return fails(false, EIO) ? -1 : syscall(SYS_pread64, fd, buffer, size, offset);
}

ssize_t write(int fd, const void *bytes, size_t size)
{
    return fd != STDERR_FILENO && fails(false, ENOSPC) ? -1 : syscall(SYS_write, fd, bytes, size);
}

ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    return fails(false, ENOSPC) ? -1 : syscall(SYS_pwrite64, fd, bytes, size, offset);
}

static int open_with(int folder, const char *path, int flags, va_list rest)
{
    bool has_mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
    return fails(false, EMFILE)
               ? -1
               : (int)syscall(SYS_openat, folder, path, flags, has_mode ? va_arg(rest, int) : 0);
}

int openat(int folder, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int fd = open_with(folder, path, flags, rest);
    va_end(rest);
    return fd;
}

int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int fd = open_with(AT_FDCWD, path, flags, rest);
    va_end(rest);
    return fd;
}

int memfd_create(const char *name, unsigned flags)
{
    return fails(false, EMFILE) ? -1 : (int)syscall(SYS_memfd_create, name, flags);
}

#define ALSO_AS_64(name) __typeof__(name##64) name##64 __attribute__((alias(#name)))
ALSO_AS_64(mmap);
ALSO_AS_64(pread);
ALSO_AS_64(pwrite);
ALSO_AS_64(open);
ALSO_AS_64(openat);
