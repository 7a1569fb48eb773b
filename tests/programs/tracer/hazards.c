/* Ways for a program to confuse a tracer. The first argument picks one, which prints the counts
 * that the tracer should find, as lines of "function count". */
#define _GNU_SOURCE
#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
#define UNTRACED __attribute__((no_instrument_function))
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static char **arguments;
static sigjmp_buf landing;

NOINLINE void leaf(void)
{
}

NOINLINE void wide(void)
{
    char buffer[20000];
    KEEP(buffer);
    leaf();
}

NOINLINE void dive(int n)
{
    if (n)
        dive(n - 1);
    else
        siglongjmp(landing, 1);
}

NOINLINE void other_dive(int n)
{
    dive(n);
}

NOINLINE void catch_within(int n)
{
    if (n == 3 && sigsetjmp(landing, 0))
        return;
    if (!n)
        siglongjmp(landing, 1);
    catch_within(n - 1);
}

NOINLINE void jumps(void)
{
    void (*volatile divers[])(int) = {dive, other_dive};
    for (volatile int i = 0; i < 100; i++) {
        if (!sigsetjmp(landing, 0))
            divers[i % 2](4);
        else if (i % 10 == 0)
            wide();
    }
    catch_within(5);
    leaf();
}

static volatile long handled;

NOINLINE void in_handler(void)
{
}

NOINLINE void on_signal(int number)
{
    in_handler();
    handled++;
}

NOINLINE void step(void)
{
    leaf();
}

enum { TRAP_FLAG = 0x100 };
static volatile int instructions_left;

UNTRACED static void on_trap(int number, siginfo_t *info, void *context)
{
    if (instructions_left--)
        return;
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
    raise(SIGUSR1);
}

/* A signal arrives after the first instruction of a call, then after the second, and so on. */
NOINLINE void single_step(void)
{
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
    signal(SIGUSR1, on_signal);
    step();
    for (int i = 0; i < 600; i++) {
        instructions_left = i;
        __asm__ volatile("pushfq; orq %0, (%%rsp); popfq" : : "i"(TRAP_FLAG) : "memory", "cc");
        step();
        __asm__ volatile("pushfq; andq %0, (%%rsp); popfq" : : "i"(~TRAP_FLAG) : "memory", "cc");
    }
    printf("step 601\nleaf 601\non_signal %ld\nin_handler %ld\n", handled, handled);
}

NOINLINE void timer_storm(void)
{
    signal(SIGALRM, on_signal);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, NULL);
    long steps = 0;
    for (; handled < 2000; steps++)
        step();
    signal(SIGALRM, SIG_IGN);
    printf("step %ld\nleaf %ld\non_signal %ld\nin_handler %ld\n", steps, steps, handled, handled);
}

NOINLINE void on_signal_jump(int number)
{
    dive(0);
}

NOINLINE void raiser(int number)
{
    raise(number);
    leaf();
}

/* The signal stack lies above the frames that the signal interrupts. */
NOINLINE void signal_stack(void)
{
    char stack[65536];
    sigaltstack(&(stack_t){stack, 0, sizeof stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_signal_jump, .sa_flags = SA_ONSTACK},
              NULL);
    raiser(SIGUSR1);
    if (!sigsetjmp(landing, 1))
        raiser(SIGUSR2);
    step();
}

NOINLINE int compare(const void *a, const void *b)
{
    handled++;
    return *(const int *)a - *(const int *)b;
}

NOINLINE long many(long a, long b, long c, long d, long e, long f, long g, long h)
{
    return h ? many(a, b, c, d, e, f, g + 1, h - 1) + 1 : a + b + c + d + e + f + g;
}

static inline __attribute__((always_inline)) void inlined(void)
{
    leaf();
}

NOINLINE void odd_frames(void)
{
    int numbers[100];
    for (int i = 0; i < 100; i++)
        numbers[i] = i * 37 % 100;
    qsort(numbers, 100, sizeof *numbers, compare);
    long (*volatile call)(long, long, long, long, long, long, long, long) = many;
    call(1, 2, 3, 4, 5, 6, 7, 2);
    for (int i = 1; i <= 3; i++) {
        KEEP(alloca(handled * i));
        inlined();
    }
    printf("compare %ld\n", handled);
}

NOINLINE void in_child(void)
{
    leaf();
}

NOINLINE void forks(void)
{
    for (int i = 0; i < 4; i++) {
        step();
        /* The raw system call runs no fork handlers. */
        pid_t child = i % 2 ? fork() : (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
        if (!child) {
            step();
            in_child();
            if (i == 3)
                execl(arguments[0], arguments[0], "step", NULL);
            return;
        }
        waitpid(child, NULL, 0);
    }
}

NOINLINE void *worker(void *leave_early)
{
    step();
    if (leave_early)
        pthread_exit(NULL);
    return NULL;
}

NOINLINE void child_aborts(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, worker, NULL);
    pthread_join(thread, NULL);
    if (fork() == 0) {
        in_child();
        abort();
    }
    wait(NULL);
}

UNTRACED static long resident_kib(void)
{
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    if (fscanf(file, "%*d %ld", &pages) != 1)
        abort();
    fclose(file);
    return pages * 4;
}

NOINLINE void thread_churn(void)
{
    long before = resident_kib();
    for (int round = 0; round < atoi(arguments[2]) / 4; round++) {
        pthread_t threads[4];
        for (long i = 0; i < 4; i++)
            pthread_create(&threads[i], NULL, worker, (void *)(i % 2));
        for (int i = 0; i < 4; i++)
            pthread_join(threads[i], NULL);
    }
    printf("grown_kib %ld\n", resident_kib() - before);
}

NOINLINE void plugins(void)
{
    for (char **name = arguments + 2; *name; name++) {
        if (!strcmp(*name, "abort"))
            abort();
        void *plugin = dlopen(*name, RTLD_NOW);
        void (*run)(void) = dlsym(plugin, "run");
        printf("%p\n", run);
        run();
        dlclose(plugin);
    }
}

static ucontext_t home, away;

NOINLINE void coroutine(void)
{
    for (;;) {
        step();
        swapcontext(&away, &home);
    }
}

NOINLINE void coroutines(void)
{
    for (int i = 0; i < 50; i++) {
        getcontext(&away);
        away.uc_stack = (stack_t){malloc(1 << 20), 0, 1 << 20};
        makecontext(&away, coroutine, 0);
        swapcontext(&home, &away);
        swapcontext(&home, &away);
        free(away.uc_stack.ss_sp);
        leaf();
    }
}

NOINLINE void keeps_errno(void)
{
    errno = EDOM;
    wide();
    printf("errno_kept %d\n", errno == EDOM);
}

NOINLINE void die(void)
{
    for (int i = 0; i < 1000; i++)
        step();
    usleep(20000);
    leaf();
    raise(atoi(arguments[2]));
}

NOINLINE void spin(void)
{
    step();
    puts("running");
    fflush(stdout);
    for (;;)
        step();
}

int main(int argc, char **argv)
{
    arguments = argv;
    void (*hazard)(void) = dlsym(RTLD_DEFAULT, argv[1]);
    hazard();
}
