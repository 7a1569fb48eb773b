/* Dies in the way that its argument names. Each way resembles another cause. */
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "../settle.h"

#define APART __attribute__((noinline))

enum { PAGE = 4096, STACK = 256 << 10, GUARD_INSTALL = 102, NO_SUCH_GUARD = 77 };

static const char *how;
static pthread_t main_thread;
static char *below_guard;
static volatile int started;
static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static sigjmp_buf recovery;

static int has(const char *word)
{
    return strstr(how, word) != NULL;
}

static void pass_on(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

static void recover(int number)
{
    siglongjmp(recovery, 1);
}

static void give_up(int number)
{
    abort();
}

APART static int descend(int depth)
{
    volatile char token[200];
    token[0] = (char)depth;
    return descend(depth + 1) + token[0];
}

APART static void clear_huge(void)
{
    char buffer[STACK + 4 * PAGE];
    void *(*volatile clear)(void *, int, size_t) = memset;
    clear(buffer, 0, sizeof buffer);
}

APART static void overrun(volatile char *at)
{
    for (;;)
        *at++ = 1;
}

static void *use_stack(void *unused)
{
    static char spare[64 << 10];
    if (has("passed-on")) {
        sigaltstack(&(stack_t){.ss_sp = spare, .ss_size = sizeof spare}, NULL);
        sigaction(SIGSEGV, &(struct sigaction){.sa_handler = pass_on, .sa_flags = SA_ONSTACK},
                  NULL);
    }
    if (has("overrun"))
        overrun(below_guard);
    if (has("huge"))
        clear_huge();
    return (void *)(long)descend(0);
}

/* Other memory, a guard, and a thread's stack, in a row. */
static void run_above_guard(void)
{
    size_t size = has("overrun") ? 32 << 10 : STACK;
    below_guard =
        mmap(NULL, 2 * STACK + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *guard = below_guard + STACK;
    if (has("madvise") ? madvise(guard, PAGE, GUARD_INSTALL) : mprotect(guard, PAGE, PROT_NONE))
        exit(NO_SUCH_GUARD);
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, guard + PAGE, size);
    pthread_create(&thread, &attributes, use_stack, NULL);
    pthread_join(thread, NULL);
}

static void *watch(void *unused)
{
    while (!started)
        usleep(1000);
    if (has("asleep") || has("circle"))
        settle();
    pthread_kill(main_thread, has("abrt")   ? SIGABRT
                              : has("fpe")  ? SIGFPE
                              : has("term") ? SIGTERM
                                            : SIGSEGV);
    for (;;)
        pause();
}

APART static void be_watched(void)
{
    pthread_t thread;
    int sleeps = has("asleep");
    main_thread = pthread_self();
    pthread_create(&thread, NULL, watch, NULL);
    started = 1;
    for (volatile int turns = 0;; turns++)
        if (sleeps)
            sleep(60);
}

static void *lock_backwards(void *unused)
{
    pthread_mutex_lock(&second);
    started = 1;
    if (has("timed"))
        pthread_mutex_timedlock(&first, &(struct timespec){time(NULL) + 60});
    else
        pthread_mutex_lock(&first);
    return unused;
}

static void lock_in_a_circle(void)
{
    pthread_t thread;
    main_thread = pthread_self();
    pthread_mutex_lock(&first);
    pthread_create(&thread, NULL, lock_backwards, NULL);
    settle();
    pthread_create(&thread, NULL, watch, NULL);
    pthread_mutex_lock(&second);
}

APART static void smash(size_t length)
{
    char name[24];
    void *(*volatile fill)(void *, int, size_t) = memset;
    fill(name, 'n', length);
}

/* A seccomp filter under which tgkill succeeds and does nothing. musl-gcc has no header for it. */
static void forbid_raising(void)
{
    enum {
        LOAD = 0x20,
        IF_EQUAL = 0x15,
        RETURN = 6,
        FAKE = 0x50000,
        ALLOW = 0x7fff0000,
        FILTER = 2
    };
    struct {
        unsigned short code;
        unsigned char if_true, if_false;
        unsigned value;
    } steps[] = {{LOAD}, {IF_EQUAL, 0, 1, SYS_tgkill}, {RETURN, 0, 0, FAKE}, {RETURN, 0, 0, ALLOW}};
    struct {
        unsigned short count;
        void *steps;
    } filter = {4, steps};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, FILTER, &filter);
}

#ifdef __GLIBC__
APART static void free_own_stack(void)
{
    munmap(below_guard, STACK);
    started = 1;
}

static void run_on_own_stack(void)
{
    static ucontext_t task;
    below_guard = mmap(NULL, STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    getcontext(&task);
    task.uc_stack = (stack_t){.ss_sp = below_guard, .ss_size = STACK};
    makecontext(&task, free_own_stack, 0);
    setcontext(&task);
}
#else
#define run_on_own_stack abort
#endif

#if defined(__x86_64__) || defined(__i386__)
static const char constants[64] __attribute__((aligned(32))) = {1};

/* As a compiler leaves a function whose last statement is a breakpoint. */
void ends_in_int3(void);
__asm__(".text\n.type ends_in_int3, @function\nends_in_int3:\n.cfi_startproc\n"
        "nop\nint3\n.cfi_endproc\n.size ends_in_int3, . - ends_in_int3\n"
        ".type never_runs, @function\nnever_runs:\n.cfi_startproc\n.cfi_def_cfa_offset 64\n"
        "ret\n.cfi_endproc\n.size never_runs, . - never_runs");

static void use_odd_instructions(void)
{
    if (has("movaps"))
        __asm__ volatile("movaps (%0), %%xmm0" : : "r"(constants + 4));
    if (has("paddd"))
        __asm__ volatile("paddd (%0), %%xmm0" : : "r"(constants + 8));
    if (has("rdmsr"))
        __asm__ volatile("rdmsr" : : : "eax", "edx");
    if (has("port"))
        __asm__ volatile("outb %al, $0x80");
    if (has("hlt"))
        __asm__ volatile("hlt");
    if (has("int3"))
        ends_in_int3();
}
#else
static void use_odd_instructions(void)
{
}
#endif

int main(int argc, char **argv)
{
    how = argv[1];
    if (has("guard"))
        run_above_guard();
    if (has("passed-on"))
        sigaction(has("int3") ? SIGTRAP : SIGSEGV, &(struct sigaction){.sa_handler = pass_on},
                  NULL);
    if (has("survivor")) {
        signal(SIGSEGV, recover);
        if (!sigsetjmp(recovery, 1))
            overrun(NULL);
        signal(SIGTERM, give_up);
    }
    if (has("watched"))
        be_watched();
    if (has("circle"))
        lock_in_a_circle();
    if (has("canary"))
        smash(40);
    if (has("double-free")) {
        void *volatile block = malloc(40), *volatile neighbour = malloc(40);
        free(block);
        free(block);
    }
    if (has("short-file"))
        overrun(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, memfd_create("table", 0), 0));
    if (has("file-limit")) {
        int file = memfd_create("table", 0);
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 30, 1 << 30});
        return pwrite(file, "x", 1, 1 << 30);
    }
    if (has("timer")) {
        timer_t timer;
        struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGABRT};
        timer_create(CLOCK_MONOTONIC, &event, &timer);
        timer_create(CLOCK_MONOTONIC, &event, &timer);
        timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1000000}, NULL);
        pause();
    }
    if (has("unheard"))
        forbid_raising();
    if (has("assert"))
        assert(argc == 1);
    if (has("freed-stack"))
        run_on_own_stack();
    use_odd_instructions();
    if (has("null"))
        overrun(NULL);
    return 0;
}
