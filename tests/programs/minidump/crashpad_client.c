/* What Crashpad's client library does when it starts the handler at the time of the crash.
 * Preload it or link it in; CRASHPAD_COMMAND is the handler's command line, one word a line. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORDS_MAX = 64, SIGNAL_STACK = 64 << 10 };

static struct __attribute__((packed)) {
    uint64_t siginfo, context;
    int32_t tid;
} exception;
static char *command[WORDS_MAX + 2];

static void on_crash(int number, siginfo_t *info, void *context)
{
    exception.siginfo = (uintptr_t)info;
    exception.context = (uintptr_t)context;
    exception.tid = (int32_t)syscall(SYS_gettid);
    prctl(PR_SET_PTRACER, getpid());
    /* fork() would take malloc's locks. */
    long child = syscall(SYS_fork);
    if (child == 0) {
        execve(command[0], command, (char *[]){NULL});
        _exit(127);
    }
    waitpid((pid_t)child, NULL, 0);
    /* The same signal again, once this returns: any core is then of the very same crash. */
    signal(number, SIG_DFL);
    syscall(SYS_rt_tgsigqueueinfo, getpid(), exception.tid, number, info);
}

static void add_signal_stack(void)
{
    void *memory =
        mmap(NULL, SIGNAL_STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = SIGNAL_STACK}, NULL);
}

#ifdef PRELOADED
typedef struct {
    void *(*function)(void *);
    void *argument;
} Start;

static void *start_thread(void *start)
{
    add_signal_stack();
    return ((Start *)start)->function(((Start *)start)->argument);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*function)(void *),
                   void *argument)
{
    __typeof__(&pthread_create) create = dlsym(RTLD_NEXT, "pthread_create");
    Start *start = malloc(sizeof *start);
    *start = (Start){function, argument};
    return create(thread, attributes, start_thread, start);
}
#endif

__attribute__((constructor)) static void install(void)
{
    static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT, SIGSYS};
    static char words[8192], last[64];
    const char *given = getenv("CRASHPAD_COMMAND");
    if (!given)
        return;
    snprintf(words, sizeof words, "%s", given);
    size_t count = 0;
    for (char *rest = words; rest && count < WORDS_MAX;)
        command[count++] = strsep(&rest, "\n");
    snprintf(last, sizeof last, "--trace-parent-with-exception=%p", (void *)&exception);
    command[count] = last;
    add_signal_stack();
    struct sigaction action = {.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        sigaction(signals[i], &action, NULL);
}
