/* Does what its argument names, which the handler must not disturb, and prints the result. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static pthread_barrier_t started;

static void *rest(void *unused)
{
    pthread_barrier_wait(&started);
    pause();
    return unused;
}

static void *end(void *unused)
{
    return unused;
}

static int start_threads(int most)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 32 << 10);
    pthread_barrier_init(&started, NULL, 2);
    int count = 0;
    for (pthread_t thread; count < most && !pthread_create(&thread, &small, rest, NULL); count++)
        pthread_barrier_wait(&started);
    return count;
}

static int count_mappings(void)
{
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int byte; (byte = getc(maps)) != EOF;)
        count += byte == '\n';
    return count;
}

static void forbid(int call, unsigned action)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &(struct sock_fprog){4, filter}))
        exit(99);
}

int main(int count, char **arguments)
{
    const char *mode = arguments[1];
    int result = 0;
    if (strncmp(mode, "locked", 6) == 0) {
        result = mlockall(MCL_CURRENT | MCL_FUTURE) ? -errno : start_threads(100);
        if (mode[6])
            abort();
    } else if (strcmp(mode, "mappings") == 0) {
        start_threads(1000);
        result = count_mappings();
    } else if (strcmp(mode, "threads") == 0) {
        result = start_threads(5000);
    } else if (strcmp(mode, "asks") == 0) {
        struct sigaction old;
        sigaction(SIGSEGV, NULL, &old);
        signal(SIGSEGV, SIG_IGN);
        sigaction(SIGSEGV, &old, NULL);
        if (old.sa_handler == SIG_DFL)
            raise(SIGSEGV);
    } else if (strcmp(mode, "trapped") == 0) {
        forbid(SYS_getppid, SECCOMP_RET_TRAP);
        getppid();
    } else {
        forbid(SYS_sigaltstack, SECCOMP_RET_KILL_PROCESS);
        if (count > 2)
            execv(arguments[2], arguments + 2);
        pthread_t thread;
        result = pthread_create(&thread, NULL, end, NULL) || pthread_join(thread, NULL);
    }
    printf("%d\n", result);
}
