#include "preload/handler/threads.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>

#include "preload/handler/system.h"

enum {
    /* libc keeps this signal for itself, so a thread that blocks all others still takes it. */
    STOP_SIGNAL = 33,
    STOP_MARK = 0x67646278,
    ANSWER_LIMIT_MS = 1000,
    MAX_LISTINGS = 8,
    /* How long a stopped thread waits for the crash to end the process before it runs on. */
    GRACE_MS = 1000,
    LEAVE_LIMIT_MS = 200,
};

enum { RUNNING, STOPPED, HELD };

static atomic_int state, asked, answered, inside;
static _Atomic(const SlimThread *) stopped;
static KernelAction libc_action;
static bool caught;

void thread_record(StoppedThread *record, const ucontext_t *context)
{
    record->thread = (SlimThread){.tid = system_tid()};
    memcpy(&record->thread.blocked_signals, &context->uc_sigmask, sizeof(uint64_t));
    record->context = context;
    record->thread_pointer = arch_thread_pointer();
    arch_core_registers(context, &record->registers, &record->thread);
    record->facts = (ThreadNote){0};
    syscall(SYS_prctl, PR_GET_NAME, record->facts.name, 0, 0, 0);
    record->note = (SlimNote){record->thread.notes, SLIM_NOTE_OWNER, THREAD_NOTE_TYPE,
                              &record->facts, sizeof record->facts};
    record->thread.notes = &record->note;
}

void threads_describe_descriptors(int pid, StoppedThread *first, ThreadScratch *scratch)
{
    for (StoppedThread *each = first; each; each = (StoppedThread *)each->thread.next) {
        int fd = arch_awaited_descriptor(each->context);
        char link[32] = {0};
        if (fd < 0)
            continue;
        line_clear(&scratch->path);
        line_add_number(&scratch->path, "/proc/", pid);
        line_add_number(&scratch->path, "/fd/", fd);
        syscall(SYS_readlinkat, AT_FDCWD, scratch->path.text, link, sizeof link - 1);
        thread_note_set_descriptor(&each->facts, link);
    }
}

static void stay_stopped(ucontext_t *context)
{
    StoppedThread record;
    thread_record(&record, context);
    inside++;
    record.thread.next = stopped;
    while (!atomic_compare_exchange_weak(&stopped, &record.thread.next, &record.thread))
        continue;
    if (++answered >= asked)
        system_wake_all(&answered);
    while (state == STOPPED)
        system_wait_while(&state, STOPPED, GRACE_MS);

    bool held = state == HELD;
    SyscallState call = arch_syscall_state(context);
    if (held && call != SYSCALL_NONE) {
        /* A wait for a lock stays as it is: it is the evidence of a deadlock. */
        if (!arch_awaited_futex(context))
            arch_wait_forever(context);
        sigfillset(&context->uc_sigmask);
    }
    inside--;
    /* An EINTR that the program never expected could let it exit before the crash takes effect. */
    if (call == (held ? SYSCALL_NONE : SYSCALL_INTERRUPTED))
        system_sleep_ms(GRACE_MS);
}

static void on_stop_signal(int signal, siginfo_t *info, void *context)
{
    int saved_errno = errno;
    if (info->si_code != SI_QUEUE || info->si_value.sival_int != STOP_MARK) {
        if ((uintptr_t)libc_action.handler > (uintptr_t)SIG_IGN)
            libc_action.handler(signal, info, context);
    } else if (state == STOPPED) {
        stay_stopped(context);
    }
    errno = saved_errno;
}

void threads_prepare(void)
{
    stopped = NULL;
    asked = answered = 0;
    state = STOPPED;
    system_catch(STOP_SIGNAL, on_stop_signal, caught ? NULL : &libc_action);
    caught = true;
}

/* False if it is there already, or if there is no room. */
static bool remember(ThreadScratch *scratch, int tid)
{
    size_t slot = (size_t)tid % scratch->asked_capacity;
    while (scratch->asked[slot] && scratch->asked[slot] != tid)
        slot = (slot + 1) % scratch->asked_capacity;
    if (scratch->asked[slot] || scratch->asked_count + 1 == scratch->asked_capacity)
        return false;
    scratch->asked[slot] = tid;
    scratch->asked_count++;
    return true;
}

/* After pthread_exit, the main thread stays listed as a zombie, and takes no signal. */
static bool has_ended(int pid, ThreadScratch *scratch)
{
    char status[64] = {0}; /* PID (NAME) STATE */
    line_clear(&scratch->path);
    line_add_number(&scratch->path, "/proc/", pid);
    line_add(&scratch->path, "/stat");
    int fd = system_open(scratch->path.text, O_RDONLY);
    syscall(SYS_read, fd, status, sizeof status - 1);
    system_close(fd);
    const char *name_end = strrchr(status, ')');
    return name_end && strncmp(name_end, ") Z", 3) == 0;
}

static bool ask(int pid, int tid, ThreadScratch *scratch)
{
    if (tid <= 0 || !remember(scratch, tid) || (tid == pid && has_ended(pid, scratch)))
        return false;
    siginfo_t info = {.si_signo = STOP_SIGNAL, .si_code = SI_QUEUE};
    info.si_value.sival_int = STOP_MARK;
    /* With no room to queue it, the signal is refused and the thread counts as missing. */
    return syscall(SYS_rt_tgsigqueueinfo, pid, tid, STOP_SIGNAL, &info) == 0 || errno != ESRCH;
}

/* False if every thread had been asked already. */
static bool ask_all(int fd, int pid, ThreadScratch *scratch)
{
    int before = asked;
    system_list_begin(&scratch->listing, fd);
    for (const char *name; (name = system_list_next(&scratch->listing));)
        asked += ask(pid, (int)parse_decimal(&name), scratch);
    return asked > before;
}

static bool await_answers(void)
{
    for (int so_far; (so_far = answered) < asked;) {
        system_wait_while(&answered, so_far, ANSWER_LIMIT_MS);
        if (answered == so_far)
            return false;
    }
    return true;
}

const SlimThread *threads_stop(int pid, int crashed_tid, ThreadScratch *scratch, int *missing)
{
    remember(scratch, crashed_tid);
    line_clear(&scratch->path);
    line_add_number(&scratch->path, "/proc/", pid);
    line_add(&scratch->path, "/task");
    int fd = system_open(scratch->path.text, O_RDONLY | O_DIRECTORY);
    if (fd >= 0) {
        /* Until they are all stopped, threads may start others. */
        for (int i = 0; i < MAX_LISTINGS && ask_all(fd, pid, scratch) && await_answers(); i++)
            continue;
        system_close(fd);
    }
    *missing =
        fd < 0 ? -1 : asked - answered + (scratch->asked_count + 1 == scratch->asked_capacity);
    return stopped;
}

static void release(int next_state)
{
    if (state != STOPPED)
        return;
    state = next_state;
    system_wake_all(&state);
    /* A thread that has yet to take the signal must not die of it. */
    if (answered == asked) {
        system_action(STOP_SIGNAL, &libc_action, NULL);
        caught = false;
    }
    for (int64_t end = system_now_ms() + LEAVE_LIMIT_MS; inside && system_now_ms() < end;)
        system_sleep_ms(1);
}

void threads_resume(void)
{
    release(RUNNING);
}

void threads_hold(void)
{
    bool any = state == STOPPED && answered;
    release(HELD);
    if (any)
        system_sleep_ms(2); /* for the last ones to return from the handler */
}
