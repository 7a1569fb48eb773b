/* The work is done by a helper process that shares the memory. It has a stack, file descriptors,
 * limits and signal handlers of its own, and it can be killed if it gets stuck. */
#include "preload/handler/report.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>

#include "preload/handler/dump.h"
#include "preload/handler/expected.h"
#include "preload/handler/memory.h"
#include "preload/handler/print.h"
#include "preload/handler/reporter.h"
#include "preload/handler/system.h"
#include "preload/handler/workspace.h"

enum { HELPER_LIMIT_MS = 10000, KILL_LIMIT_MS = 100, SPARE_DESCRIPTORS = 8 };

static void stop_other_threads(Crash *crash)
{
    int missing;
    SlimThread *crashed = &crash->crashed.thread;
    crashed->next = threads_stop(crash->pid, (int)crashed->tid, &crash->threads, &missing);
    threads_describe_descriptors(crash->pid, &crash->crashed, &crash->threads);
    crash->lacks_threads = missing;
    if (!missing)
        return;
    Line *line = printer_begin(&crash->printer, "note ");
    if (missing > 0)
        line_add_number(line, "threads that did not answer, and are not in the core: ", missing);
    else
        line_add(line, "/proc does not list the threads, so the core has only the crashed one");
    line_add(line, "; the kernel's core has them all");
    printer_end(&crash->printer);
}

static void dump_and_report(Crash *crash)
{
    bool saving = crash->settings->dump_folder[0];
    bool has_reporter = find_reporter(crash);
    bool reporting = has_reporter && crash->settings->report_limit_s && !crash->printer.lost;
    if (!saving && !reporting)
        return;
    if (!crash->maps.from_kernel) {
        printer_note(&crash->printer, "no dump or report: cannot read /proc/self/maps", NULL, 0,
                     "mount /proc, or run `gdbext symbolize` on these lines");
        return;
    }
    if (crash->maps.overflowed)
        printer_note(&crash->printer,
                     "too many mappings: those at the highest addresses are left out", NULL, 0,
                     "the kernel's core has them all");
    stop_other_threads(crash);
    int core = saving ? save_dump(crash) : -1;
    if (core < 0 && reporting)
        core = dump_in_memory(crash);
    if (core < 0)
        return;
    if (reporting)
        run_reporter(crash, core);
    system_close(core);
}

static void work(Crash *crash)
{
    memory_forget();
    maps_load(&crash->maps);
    crash->declined = crash->previous_handler && expected_by_previous_handler(crash);
    if (!crash->declined) {
        cause_find(&crash->maps, crash->crashed.thread_pointer, &crash->cause);
        printer_open(&crash->printer, crash->pid);
        print_crash(crash);
        const Complaint *complaint = &crash->settings->complaint;
        if (complaint->cause)
            printer_note(&crash->printer, complaint->cause, NULL, 0, complaint->advice);
        dump_and_report(crash);
    }
    for (size_t i = 0; i < crash->maps.module_count; i++)
        module_close(&crash->maps.modules[i]);
}

/* A running thread can unmap what the helper reads. Dying of that would leave a second core. */
static void on_helper_fault(int signal, siginfo_t *info, void *context)
{
    syscall(SYS_exit, 1);
}

static void lift_soft_limit(int resource)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
}

static int run_helper(void *crash)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    system_catch(SIGSEGV, on_helper_fault, NULL);
    system_catch(SIGBUS, on_helper_fault, NULL);
    system_set_blocked(~(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS)));
    for (int fd = 0; fd < SPARE_DESCRIPTORS; fd++)
        if (fd != STDERR_FILENO)
            system_close(fd);
    lift_soft_limit(RLIMIT_NOFILE);
    lift_soft_limit(RLIMIT_FSIZE);
    lift_soft_limit(RLIMIT_AS);
    work(crash);
    return 0;
}

static void await_helper(Crash *crash, int helper)
{
    int64_t limit_ms = HELPER_LIMIT_MS + crash->settings->report_limit_s * INT64_C(1000);
    if (system_wait_child(helper, system_now_ms() + limit_ms))
        return;
    syscall(SYS_kill, helper, SIGKILL);
    system_wait_child(helper, system_now_ms() + KILL_LIMIT_MS);
}

bool crash_report(const Settings *settings, const siginfo_t *info, const ucontext_t *context,
                  uintptr_t previous_handler)
{
    Crash *crash = workspace_open();
    if (!crash)
        return false;
    crash->settings = settings;
    crash->info = info;
    crash->previous_handler = previous_handler;
    crash->pid = system_pid();
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    crash->time_ms = (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
    thread_record(&crash->crashed, context);
    threads_prepare();
    uint64_t blocked = system_set_blocked(ALL_SIGNALS);

    /* With no exit signal, the program's SIGCHLD handler and its calls to wait see nothing. */
    int helper = system_spawn(run_helper, crash->helper_stack + CHILD_STACK_SIZE, CLONE_VM, crash);
    if (helper > 0)
        await_helper(crash, helper);
    else
        work(crash);
    system_set_blocked(blocked);
    bool declined = crash->declined;
    workspace_close(crash);
    return !declined;
}
