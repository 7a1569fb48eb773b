#include "preload/handler/reporter.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

#include "preload/handler/memory.h"
#include "preload/handler/repeats.h"
#include "preload/handler/system.h"

enum { LONGEST_VARIABLE = 1 << 17, KILL_LIMIT_MS = 100, CLOSE_RANGE_CALL = 436, USUAL_FDS = 1024 };
enum { PASSED_FDS = SLIM_PROCESS_MEMORY_FD + 1, SLIM_LIMIT_MS = 5000 };

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Leaves out what would load the program's libraries or Python into the reporter, this handler
 * included. Returns PATH. */
static const char *copy_environment(Crash *crash)
{
    const char *search_path = "";
    size_t count = 0;
    for (uintptr_t slot = (uintptr_t)environ; memory_word(slot) && count < MAX_VARIABLES - 1;
         slot += sizeof slot) {
        const char *entry = memory_string(memory_word(slot), LONGEST_VARIABLE);
        if (!entry || starts_with(entry, "LD_") || starts_with(entry, "PYTHON") ||
            starts_with(entry, "MALLOC_"))
            continue;
        crash->variables[count++] = entry;
        if (starts_with(entry, "PATH="))
            search_path = entry + strlen("PATH=");
    }
    return search_path;
}

static bool try_folder(Line *path, const char *folder, size_t length, const char *rest)
{
    line_clear(path);
    line_add_bytes(path, folder, length);
    line_add(path, rest);
    /* Never one that the working directory happens to hold. */
    return *folder == '/' && syscall(SYS_faccessat, AT_FDCWD, path->text, X_OK) == 0;
}

/* From PREFIX/lib/pythonX.Y/site-packages/gdbext/lib/LIBRARY to PREFIX/bin/gdbext. */
static bool try_own_installation(Crash *crash)
{
    enum { LEVELS = 6 };
    const Module *library = maps_module(&crash->maps, (uintptr_t)try_own_installation);
    if (!library || !strstr(library->path, "-packages/gdbext/lib/"))
        return false;
    size_t length = strlen(library->path);
    for (int level = 0; level < LEVELS && length;)
        level += library->path[--length] == '/';
    return try_folder(&crash->reporter_path, library->path, length, "/bin/gdbext");
}

bool find_reporter(Crash *crash)
{
    const char *folders = copy_environment(crash);
    if (getauxval(AT_SECURE))
        return false;
    if (crash->settings->reporter[0]) {
        line_add(&crash->reporter_path, crash->settings->reporter);
        return true;
    }
    if (try_own_installation(crash))
        return true;
    for (size_t length; *folders; folders += length + (folders[length] == ':')) {
        length = strcspn(folders, ":");
        if (try_folder(&crash->reporter_path, folders, length, "/gdbext"))
            return true;
    }
    line_clear(&crash->reporter_path);
    return false;
}

typedef struct {
    Crash *crash;
    const char *const *arguments;
    int descriptors[PASSED_FDS]; /* what becomes 0, 1 and so on; -1 for nothing */
    int error;
} Launch;

static int become_gdbext(void *argument)
{
    Launch *launch = argument;
    /* A group of its own, so that its downloads can be killed with it. */
    syscall(SYS_setpgid, 0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* Out of the way first: one may have the number that another is to get. */
    for (int fd = 0; fd < PASSED_FDS; fd++)
        launch->descriptors[fd] =
            (int)syscall(SYS_fcntl, launch->descriptors[fd], F_DUPFD, PASSED_FDS);
    for (int fd = 0; fd < PASSED_FDS; fd++)
        if (syscall(SYS_dup3, launch->descriptors[fd], fd, 0) < 0)
            system_close(fd);
    if (syscall(CLOSE_RANGE_CALL, PASSED_FDS, UINT_MAX, 0) != 0)
        for (int fd = PASSED_FDS; fd < USUAL_FDS; fd++)
            system_close(fd);
    system_action(SIGCHLD, &(KernelAction){0}, NULL);
    /* That group is in the background, and must still be able to write to the terminal. */
    system_set_blocked(SIGNAL_BIT(SIGTTOU));
    syscall(SYS_execve, launch->arguments[0], launch->arguments, launch->crash->variables);
    launch->error = errno;
    return 1;
}

/* False if it had to be killed. */
static bool run_gdbext(Launch *launch, int64_t limit_ms)
{
    Crash *crash = launch->crash;
    int child = system_spawn(become_gdbext, crash->reporter_stack + CHILD_STACK_SIZE,
                             CLONE_VM | CLONE_VFORK | SIGCHLD, launch);
    if (child < 0 || launch->error)
        printer_note(&crash->printer, "cannot run ", crash->reporter_path.text,
                     child < 0 ? errno : launch->error,
                     "correct GDBEXT_REPORTER, or run `gdbext symbolize` on these lines");
    if (child < 0 || system_wait_child(child, system_now_ms() + limit_ms))
        return true;
    syscall(SYS_kill, -child, SIGKILL);
    system_wait_child(child, system_now_ms() + KILL_LIMIT_MS);
    return false;
}

void run_reporter(Crash *crash, int core)
{
    const char *arguments[] = {crash->reporter_path.text, "report", "-", NULL};
    Launch launch = {crash, arguments, {core, STDERR_FILENO, STDERR_FILENO, -1}};
    if (!run_gdbext(&launch, crash->settings->report_limit_s * INT64_C(1000)))
        printer_note(&crash->printer, "the report ran out of time", NULL, 0,
                     "raise GDBEXT_REPORT_TIMEOUT");
}

/* -1 if the process is not dumpable, or if the file shows an emulator's memory instead. */
static int open_own_memory(const Crash *crash)
{
    int fd = system_open("/proc/self/mem", O_RDONLY);
    int64_t time_ms = 0;
    syscall(SYS_lseek, fd, &crash->time_ms, SEEK_SET);
    syscall(SYS_read, fd, &time_ms, sizeof time_ms);
    if (time_ms == crash->time_ms)
        return fd;
    system_close(fd);
    return -1;
}

const char *run_slimmer(Crash *crash, int outline, int core)
{
    const char *arguments[] = {crash->reporter_path.text, SLIM_PROCESS_COMMAND, "--offline", NULL};
    if (!crash->reporter_path.length)
        return "install gdbext, or name it in GDBEXT_REPORTER";
    int memory = open_own_memory(crash);
    if (memory < 0)
        return "if the process changes its user, let it call prctl(PR_SET_DUMPABLE, 1) afterwards";
    int errors = crash->printer.lost ? -1 : STDERR_FILENO;
    Launch launch = {crash, arguments, {outline, core, errors, memory}};
    run_gdbext(&launch, SLIM_LIMIT_MS);
    system_close(memory);
    return repeats_read_mark(core) ? NULL
                                   : "gdbext failed or ran out of time; use the kernel's core";
}
