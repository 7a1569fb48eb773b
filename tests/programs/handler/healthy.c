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

static void forbid(int call, unsigned action, int with_prctl)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {4, filter};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        (with_prctl ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)
                    : syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program)))
        exit(99);
}

static void ignore(int number)
{
}

/* As AddressSanitizer does. */
static void *borrow_signal_stack(void *unused)
{
    stack_t stack;
    sigaltstack(NULL, &stack);
    if (stack.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, NULL);
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, &stack);
    free(stack.ss_sp);
    return unused;
}

static void print_actions(void)
{
    struct sigaction own = {.sa_handler = ignore, .sa_flags = SA_RESETHAND}, first, second;
    sigfillset(&own.sa_mask);
    sigaction(SIGTRAP, &own, &first);
    sigaction(SIGTRAP, NULL, &second);
    printf("%p %x %d %x %d ", first.sa_handler, first.sa_flags, second.sa_handler == ignore,
           second.sa_flags, sigismember(&second.sa_mask, SIGABRT));
    printf("%p ", signal(SIGBUS, ignore));
}

static int locked_kib(void)
{
    char line[200];
    int size = 0;
    for (FILE *status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);)
        sscanf(line, "VmLck: %d", &size);
    return size;
}

static int recurse(int depth)
{
    volatile char frame[256] = {(char)depth};
    return frame[1] ? 0 : recurse(depth + 1) + frame[0];
}

static void overflow(void *unused)
{
    exit(recurse(0));
}

static void *overflow_at_end(void *unused)
{
    pthread_key_t key;
    pthread_key_create(&key, overflow);
    pthread_setspecific(key, "");
    return unused;
}

static int run_thread(void *(*function)(void *))
{
    pthread_t thread;
    return pthread_create(&thread, NULL, function, NULL) || pthread_join(thread, NULL);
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
    } else if (strcmp(mode, "locks-later") == 0) {
        start_threads(atoi(arguments[2]));
        result = mlockall(MCL_CURRENT | MCL_FUTURE) ? -errno : locked_kib();
    } else if (strcmp(mode, "actions") == 0) {
        print_actions();
    } else if (strcmp(mode, "borrows-stack") == 0) {
        result = run_thread(borrow_signal_stack);
    } else if (strcmp(mode, "restores") == 0) {
        signal(SIGSEGV, signal(SIGSEGV, ignore));
        borrow_signal_stack(NULL);
        overflow(NULL);
    } else if (strcmp(mode, "overflows-at-end") == 0) {
        run_thread(overflow_at_end);
    } else if (strcmp(mode, "resets-all") == 0) {
        for (int number = 1; number < NSIG; number++)
            signal(number, SIG_DFL);
        abort();
    } else if (strcmp(mode, "reopens") == 0) {
        close(STDERR_FILENO);
        fopen(arguments[2], arguments[3]);
        abort();
    } else if (strncmp(mode, "no-clone", 8) == 0) {
        forbid(SYS_clone, mode[8] ? SECCOMP_RET_TRAP : SECCOMP_RET_KILL_PROCESS, 1);
        abort();
    } else if (strcmp(mode, "strict") == 0) {
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
        overflow(NULL);
    } else if (strcmp(mode, "trapped") == 0) {
        forbid(SYS_getppid, SECCOMP_RET_TRAP, 1);
        getppid();
    } else {
        forbid(SYS_sigaltstack, SECCOMP_RET_KILL_PROCESS, 0);
        if (count > 2)
            execv(arguments[2], arguments + 2);
        result = run_thread(end);
    }
    printf("%d\n", result);
}
