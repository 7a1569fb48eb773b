/* Dies in the way that its argument names. */
#include <assert.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void reraise(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

static sigjmp_buf recovery;

static void recover(int number)
{
    siglongjmp(recovery, 1);
}

static void on_reload(int number)
{
    assert(number == SIGHUP);
}

static void give_up(int number)
{
    abort();
}

__attribute__((noinline)) static int walk_tree(unsigned path)
{
    volatile char scratch[40];
    scratch[0] = 1;
    path = path * 1103515245 + 12345;
    if (path >> 16 & 1)
        return walk_tree(path) + scratch[0];
    return walk_tree(path) * scratch[1];
}

__attribute__((noinline)) static void huge_frame(void)
{
    volatile char buffer[64 << 20];
    buffer[0] = 1;
}

__attribute__((noinline)) static void await_signal(int number)
{
    pid_t self = getpid();
    if (fork() == 0)
        _exit(kill(self, number));
    for (;;)
        pause();
}

int main(int argc, char **argv)
{
    const char *how = argv[1];
    volatile char *volatile target = NULL;
    if (strcmp(how, "read-only") == 0)
        target = (char *)"constant";
    if (strcmp(how, "non-canonical") == 0)
        target = (char *)0xdeadbeefdeadbeef;
    if (strcmp(how, "plain-handler") == 0)
        signal(SIGSEGV, reraise);
    if (strcmp(how, "aborting-handler") == 0)
        signal(SIGSEGV, give_up);
    if (strcmp(how, "assert-in-handler") == 0) {
        signal(SIGUSR1, on_reload);
        raise(SIGUSR1);
    }
    if (strcmp(how, "survived-assert") == 0) {
        signal(SIGABRT, recover);
        if (!sigsetjmp(recovery, 1))
            on_reload(0);
        signal(SIGABRT, SIG_DFL);
        abort();
    }
    if (strcmp(how, "sent-to-plain-handler") == 0) {
        sigaction(SIGSEGV, &(struct sigaction){.sa_handler = reraise, .sa_flags = SA_NODEFER},
                  NULL);
        await_signal(SIGSEGV);
    }
    if (strcmp(how, "sent-cpu-limit") == 0)
        await_signal(SIGXCPU);
    if (strcmp(how, "sent-to-itself") == 0)
        kill(getpid(), SIGSEGV);
    if (strcmp(how, "null-call") == 0)
        ((void (*)(void))target)();
    if (strcmp(how, "vdso") == 0)
        return clock_getres(CLOCK_MONOTONIC, (struct timespec *)8);
    if (strcmp(how, "irregular-recursion") == 0)
        return walk_tree(1);
    if (strcmp(how, "huge-frame") == 0)
        huge_frame();
    *target = 1;
    return 0;
}
