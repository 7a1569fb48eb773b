#include "preload/handler/dump.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/auxv.h>

#include "preload/handler/keep.h"
#include "preload/handler/memory.h"
#include "preload/handler/repeats.h"
#include "preload/handler/reporter.h"
#include "preload/handler/system.h"
#include "preload/handler/user_folders.h"

enum { LAST_AUXV_TYPE = 51, NAME_ATTEMPTS = 100, LONGEST_NAME = 64, MEMFD_CLOEXEC = 1 };

typedef struct {
    Crash *crash;
    int fd, error;
} Transfer;

static bool read_memory(void *context, uint64_t address, void *buffer, size_t size)
{
    if (!memory_read(address, buffer, size)) {
        ((Transfer *)context)->error = EFAULT;
        return false;
    }
    Crash *crash = ((Transfer *)context)->crash;
    redact(&crash->redactor, &crash->maps, address, buffer, size);
    return true;
}

static bool write_file(void *context, const void *bytes, size_t size)
{
    Transfer *transfer = context;
    bool written = system_write_all(transfer->fd, bytes, size);
    transfer->error = written ? transfer->error : errno;
    return written;
}

/* /proc/self/auxv is closed to a process that has changed its user. */
static size_t list_auxv(uintptr_t auxv[2 * (LAST_AUXV_TYPE + 1)])
{
    size_t count = 0;
    for (uintptr_t type = 1; type <= LAST_AUXV_TYPE; type++) {
        errno = 0;
        auxv[count] = type;
        auxv[count + 1] = getauxval(type);
        count += errno ? 0 : 2;
    }
    auxv[count++] = AT_NULL;
    auxv[count++] = 0;
    return count * sizeof *auxv;
}

static const char *program_name(Crash *crash, size_t *length)
{
    const Module *program = maps_program(&crash->maps);
    if (!program) {
        *length = strlen(crash->crashed.facts.name);
        return crash->crashed.facts.name;
    }
    const char *slash = strrchr(program->path, '/'), *name = slash ? slash + 1 : program->path;
    *length = program->path + module_path_length(program) - name;
    return name;
}

/* Leaves the file at its start. `secrets` is only for an outline, which is never saved. */
static bool write_kept(Crash *crash, SlimRanges *kept, Reader secrets, int fd)
{
    uintptr_t auxv[2 * (LAST_AUXV_TYPE + 1)];
    SlimNote auxv_note = {NULL, "CORE", NT_AUXV, auxv, list_auxv(auxv)};
    SlimNote signal_note = {&auxv_note, "CORE", NT_SIGINFO, crash->info, sizeof *crash->info};
    SlimNote missing_note = {&signal_note, SLIM_NOTE_OWNER, MISSING_THREADS_NOTE_TYPE, "", 0};
    SlimNote *notes = crash->lacks_threads ? &missing_note : &signal_note;
    SlimNote secrets_note = {notes, SLIM_NOTE_OWNER, OVERWRITTEN_TEXT_NOTE_TYPE, secrets.bytes,
                             secrets.size};
    size_t length;
    const char *name = program_name(crash, &length);
    char short_name[16] = {0};
    memcpy(short_name, name, length < sizeof short_name ? length : sizeof short_name - 1);
    Transfer transfer = {crash, fd};
    SlimCore core = {
        .machine = ARCH_MACHINE,
        .word_size = sizeof(uintptr_t),
        .registers_size = sizeof crash->crashed.registers.general,
        .page_size = SMALLEST_PAGE,
        .pid = crash->pid,
        .signal = crash->info->si_signo,
        .name = short_name,
        .arguments = short_name,
        .threads = &crash->crashed.thread,
        .notes = secrets.size ? &secrets_note : notes,
        .xcr0 = crash->info->si_signo == SIGILL ? arch_xcr0() : 0,
        .mappings = crash->maps.mappings,
        .mapping_count = crash->maps.mapping_count,
        .kept = kept,
        .blanks = crash->redactor.blanks,
        .blank_count = 2,
        .read = read_memory,
        .write = write_file,
        .context = &transfer,
        .buffer = crash->buffer,
        .buffer_size = sizeof crash->buffer,
    };
    if (slim_core_write(&core))
        return syscall(SYS_lseek, fd, 0L, SEEK_SET) == 0;
    errno = transfer.error; /* each probe of memory since has set it */
    return false;
}

static int open_in_memory(void)
{
    return (int)syscall(SYS_memfd_create, "gdbext-core", MEMFD_CLOEXEC);
}

static bool runs_python(Maps *maps)
{
    for (size_t i = 0; i < maps->module_count; i++)
        if (module_dynamic_symbol(&maps->modules[i], "Py_Initialize"))
            return true;
    return false;
}

/* A wild pointer may have come from a freed block, and malloc's checks fail on a damaged one. */
static bool may_blame_heap(const Crash *crash)
{
    static const char *const MALLOC_WORDS[] = {"free", "alloc", "corrupt", "munmap_chunk"};
    const siginfo_t *info = crash->info;
    if (is_fault(info))
        return (info->si_signo == SIGSEGV || info->si_signo == SIGBUS) && !is_overflow(crash) &&
               (info->si_code == SI_KERNEL || (uintptr_t)info->si_addr >= NULL_PAGE);
    const char *message = memory_string(crash->cause.abort_text, LONGEST_MESSAGE);
    for (size_t i = 0; message && i < sizeof MALLOC_WORDS / sizeof *MALLOC_WORDS; i++)
        if (strstr(message, MALLOC_WORDS[i]))
            return true;
    return false;
}

/* Only the engine can read Python's frames and malloc's blocks. */
static bool write_with_engine(Crash *crash, int fd, bool is_python)
{
    int outline = open_in_memory();
    const char *advice =
        outline >= 0 && write_kept(crash, &(SlimRanges){0}, redactor_overwritten_text(), outline)
            ? run_slimmer(crash, outline, fd)
            : "raise the process's limits on memory and file size";
    system_close(outline);
    if (!advice)
        return true;
    if (is_python)
        printer_note(&crash->printer, "the core has no Python frames", NULL, 0, advice);
    syscall(SYS_ftruncate, fd, 0L);
    syscall(SYS_lseek, fd, 0L, SEEK_SET);
    return false;
}

static bool write_core(Crash *crash, int fd)
{
    bool is_python = runs_python(&crash->maps);
    if ((is_python || may_blame_heap(crash)) && write_with_engine(crash, fd, is_python))
        return syscall(SYS_lseek, fd, 0L, SEEK_SET) == 0;
    if (!keep_choose(crash, &crash->kept))
        printer_note(&crash->printer, "too many threads: the core omits some stacks", NULL, 0,
                     "the kernel's core has them all");
    redactor_prepare(&crash->redactor, &crash->maps);
    return write_kept(crash, &crash->kept, (Reader){0}, fd);
}

static bool is_plain(char byte)
{
    char lower = (char)(byte | 0x20);
    return (lower >= 'a' && lower <= 'z') || (byte >= '0' && byte <= '9') || byte == '-';
}

static void build_stem(Crash *crash)
{
    size_t length;
    const char *name = program_name(crash, &length);
    line_add(&crash->dump_stem, "core.");
    for (size_t i = 0; i < length && i < LONGEST_NAME; i++)
        line_add_bytes(&crash->dump_stem, is_plain(name[i]) ? &name[i] : "_", 1);
    line_add(&crash->dump_stem, ".");
}

/* core.PROGRAM.PID.MILLISECONDS */
static void build_path(Crash *crash, Line *path, const char *prefix, int attempt)
{
    line_clear(path);
    line_add(path, crash->dump_folder.text);
    line_add(path, prefix);
    line_add_number(path, crash->dump_stem.text, crash->pid);
    line_add_number(path, ".", crash->time_ms + attempt);
}

/* The file is hidden until it is whole. Containers that share a folder also share pids. */
static int create_partial_file(Crash *crash)
{
    for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
        build_path(crash, &crash->dump_path, "/", attempt);
        build_path(crash, &crash->partial_path, "/.partial.", attempt);
        if (syscall(SYS_faccessat, AT_FDCWD, crash->dump_path.text, F_OK) == 0)
            continue;
        int fd = system_open(crash->partial_path.text, O_RDWR | O_CREAT | O_EXCL);
        if (fd >= 0 || errno != EEXIST)
            return fd;
    }
    errno = EEXIST;
    return -1;
}

static int create_in_a_writable_folder(Crash *crash)
{
    build_stem(crash);
    line_add(&crash->dump_folder, crash->settings->dump_folder);
    make_folders(&crash->partial_path, crash->dump_folder.text);
    int fd = create_partial_file(crash);
    if (fd >= 0 || errno != EACCES)
        return fd;
    line_add_number(&crash->dump_folder, "/" USER_FOLDER_PREFIX, geteuid());
    fd = create_partial_file(crash);
    if (fd < 0 && errno == ENOENT)
        errno = EACCES;
    return fd;
}

static const char *advice_on(int error)
{
    switch (error) {
    case ENOSPC:
    case EDQUOT:
        return "free some space there";
    case EFBIG:
        return "raise `ulimit -Hf`";
    case EACCES:
        return "let this process's user write there, as with `chmod 1777`";
    default:
        return "name a writable folder";
    }
}

int save_dump(Crash *crash)
{
    const char *partial = crash->partial_path.text, *whole = crash->dump_path.text;
    int fd = create_in_a_writable_folder(crash);
    bool written = fd >= 0 && write_core(crash, fd);
    if (written)
        repeats_mark(crash, fd);
    if (written && syscall(SYS_renameat, AT_FDCWD, partial, AT_FDCWD, whole) == 0) {
        line_add_text(printer_begin(&crash->printer, "dump "), whole, crash->dump_path.length);
        printer_end(&crash->printer);
        repeats_prune(crash);
        return fd;
    }
    printer_note(&crash->printer, "cannot save a dump in GDBEXT_DUMP_DIR, ",
                 crash->settings->dump_folder, errno, advice_on(errno));
    if (fd >= 0) {
        system_close(fd);
        syscall(SYS_unlinkat, AT_FDCWD, partial, 0);
    }
    return -1;
}

int dump_in_memory(Crash *crash)
{
    int fd = open_in_memory();
    if (fd >= 0 && write_core(crash, fd))
        return fd;
    printer_note(&crash->printer, "cannot make a core for the report", NULL, errno,
                 "run `gdbext symbolize` on these lines");
    if (fd >= 0)
        system_close(fd);
    return -1;
}
