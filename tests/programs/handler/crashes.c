/* Crashes in the way that its first argument names. With -DLINKED it installs the handler itself.
 */
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#include "../settle.h"

#ifdef LINKED
#include <gdbext/handler.h>
#endif

/* Keeps a function's frame: it is neither inlined nor left by a tail call. */
#define FRAME __attribute__((noinline))
#define STAY() __asm__ volatile("" ::: "memory")

static const char *argument;
static int *volatile nowhere;
static volatile int zero, forever = 1;
static pthread_barrier_t barrier;

static inline __attribute__((always_inline)) void t_inlined(void)
{
    *nowhere = 1; /* the null write */
}

FRAME void t_inner(void)
{
    t_inlined();
    STAY();
}

FRAME void t_outer(void)
{
    t_inner();
    STAY();
}

static pthread_t start(void *(*function)(void *), void *value)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, function, value) != 0)
        exit(99);
    return thread;
}

static void limit(int resource, rlim_t value)
{
    if (setrlimit(resource, &(struct rlimit){value, value}) != 0)
        exit(99);
}

FRAME void t_divide(void)
{
    zero = forever / zero;
}

FRAME void t_illegal(void)
{
#if defined(__aarch64__) || defined(__arm__)
    __asm__ volatile("udf #0");
#else
    __asm__ volatile("ud2");
#endif
}

FRAME void t_trap(void)
{
#ifdef __aarch64__
    __asm__ volatile("brk #0");
#elif defined(__arm__)
    __asm__ volatile("bkpt #0");
#else
    __asm__ volatile("int3");
#endif
}

FRAME void t_bus(void)
{
    zero = *(char *)mmap(NULL, 4096, PROT_READ, MAP_SHARED, fileno(tmpfile()), 0);
}

FRAME void t_assert(void)
{
    assert(zero == 42);
    STAY();
}

FRAME void t_null_call(void)
{
    ((void (*)(void))nowhere)();
    STAY();
}

FRAME void t_wait(void)
{
    puts("ready");
    fflush(stdout);
    while (forever)
        pause();
}

FRAME void t_ping(void);

FRAME void t_pong(void)
{
    if (forever)
        t_ping();
    STAY();
}

FRAME void t_ping(void)
{
    volatile char used[100];
    used[0] = 0;
    if (forever)
        t_pong();
    zero = used[0];
}

static void *t_overflowing_thread(void *unused)
{
    t_ping();
    STAY();
    return NULL;
}

static int t_overflowing_c11_thread(void *unused)
{
    t_ping();
    STAY();
    return 0;
}

static void overflow_in_thread(void)
{
    pthread_join(start(t_overflowing_thread, NULL), NULL);
}

static void overflow_in_c11_thread(void)
{
    thrd_t thread;
    thrd_create(&thread, t_overflowing_c11_thread, NULL);
    thrd_join(thread, NULL);
}

FRAME void *t_sleeper(void *unused)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    pthread_barrier_wait(&barrier);
    sleep(1000);
    _exit(0); /* if the handler cuts the sleep short */
}

static volatile int is_spinning;

FRAME void *t_spinner(void *unused)
{
    is_spinning = 1;
    while (forever)
        STAY();
    return NULL;
}

static void start_sleepers(int count)
{
    pthread_barrier_init(&barrier, NULL, count + 1);
    for (int i = 0; i < count; i++)
        start(t_sleeper, NULL);
    pthread_barrier_wait(&barrier);
    settle();
}

static void among_threads(void)
{
    start_sleepers(atoi(argument));
    start(t_spinner, NULL);
    while (!is_spinning)
        usleep(1000);
    t_outer();
}

static void *t_racer(void *unused)
{
    pthread_barrier_wait(&barrier);
    t_outer();
    STAY();
    return NULL;
}

static void all_at_once(void)
{
    int racers = atoi(argument) ?: 8;
    pthread_barrier_init(&barrier, NULL, racers);
    for (int i = 0; i < racers; i++)
        start(t_racer, NULL);
    sleep(1000);
}

static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};

FRAME void *t_locker(void *first)
{
    pthread_mutex_lock(&locks[first != NULL]);
    pthread_barrier_wait(&barrier);
    pthread_mutex_lock(&locks[first == NULL]);
    return NULL;
}

static void deadlock(void)
{
    pthread_barrier_init(&barrier, NULL, 2);
    start(t_locker, NULL);
    if (fork() == 0) { /* a watchdog */
        char tasks[32];
        snprintf(tasks, sizeof tasks, "/proc/%d/task", getppid());
        settle_tasks(tasks, 0);
        _exit(kill(getppid(), SIGABRT));
    }
    t_locker(&barrier);
}

/* With a second thread, malloc takes its lock; the fault comes while it is held. */
FRAME void t_in_malloc(void)
{
    start_sleepers(1);
    volatile uintptr_t *volatile chunk = malloc(4000);
    void *volatile fence = malloc(4000);
    free((void *)chunk);
    chunk[0] = chunk[1] = 0x1000;
    fence = malloc(3000);
    (void)fence;
}

FRAME void t_double_free(void)
{
    void *volatile chunk = malloc(32);
    free(chunk);
    free(chunk);
    STAY();
}

FRAME void t_heap_wiped(void)
{
    char *volatile chunk = malloc(32);
    memset(chunk - 600, 0xff, (char *)sbrk(0) - chunk + 600);
    t_outer();
    STAY();
}

FRAME void t_in_dlopen(void)
{
#ifndef LINKED
    dlopen(argument, RTLD_NOW);
#endif
    STAY();
}

static int hold_loader_lock(struct dl_phdr_info *info, size_t size, void *unused)
{
    pthread_barrier_wait(&barrier);
    while (forever)
        pause();
    return 0;
}

static void *iterate_modules(void *unused)
{
    dl_iterate_phdr(hold_loader_lock, NULL);
    return NULL;
}

static void with_loader_locked(void)
{
    pthread_barrier_init(&barrier, NULL, 2);
    start(iterate_modules, NULL);
    pthread_barrier_wait(&barrier);
    t_outer();
}

static void without_descriptors(void)
{
    limit(RLIMIT_NOFILE, 20);
    while (open("/dev/null", O_RDONLY) >= 0)
        continue;
    t_outer();
}

static void with_no_descriptor_allowed(void)
{
    limit(RLIMIT_NOFILE, 0);
    t_outer();
}

static void without_address_space(void)
{
    limit(RLIMIT_AS, 1 << 20);
    t_outer();
}

static void without_mappings(void)
{
    for (int i = 0; mmap(NULL, 1, i % 2, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;)
        i++;
    t_outer();
}

static void without_processes(void)
{
    if (getuid() == 0 && setuid(65534) != 0)
        exit(99);
    limit(RLIMIT_NPROC, 0);
    t_outer();
}

static void without_rights(void)
{
    if (getuid() == 0 && setuid(65534) != 0)
        exit(99);
    prctl(PR_SET_DUMPABLE, 0);
    start_sleepers(2);
    t_outer();
}

static void with_small_files(void)
{
    limit(RLIMIT_FSIZE, 1000);
    t_outer();
}

static void stderr_closed(void)
{
    close(STDERR_FILENO);
    t_outer();
}

static void stderr_full(void)
{
    int ends[2];
    if (pipe2(ends, O_NONBLOCK) != 0)
        exit(99);
    while (write(ends[1], "x", 1) > 0)
        continue;
    fcntl(ends[1], F_SETFL, 0);
    dup2(ends[1], STDERR_FILENO);
    t_outer();
}

static void stderr_broken(void)
{
    int ends[2];
    if (pipe(ends) != 0)
        exit(99);
    dup2(ends[1], STDERR_FILENO);
    close(ends[0]);
    t_outer();
}

static void after_fork(void)
{
    start_sleepers(1);
    pid_t child = fork();
    if (!child)
        t_outer();
    int status;
    waitpid(child, &status, 0);
    printf("child %d died of %d\n", child, WTERMSIG(status));
    exit(0);
}

static void t_handler(int signal)
{
    t_outer();
    STAY();
}

FRAME void t_in_signal_handler(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = t_handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    STAY();
}

FRAME void t_scribble(void)
{
    srand(atoi(argument));
    volatile uintptr_t *stack = __builtin_frame_address(0);
    uintptr_t choices[] = {0, 1, (uintptr_t)stack, (uintptr_t)t_outer + 5, (uintptr_t)&t_scribble};
    for (int i = 0; i < 60; i++)
        stack[i] = rand() % 2 ? (uintptr_t)rand() * rand() : choices[rand() % 5] + rand() % 64;
    t_inner();
    STAY();
}

FRAME void t_copy_secrets(void)
{
    char copy[200];
    snprintf(copy, sizeof copy, "%s %s", getenv("KEY"), argument);
    __asm__ volatile("" : : "r"(copy) : "memory");
    t_outer();
    STAY();
}

static __thread char remembered[40];

FRAME void t_copy_password(void)
{
    char copy[100];
    snprintf(copy, sizeof copy, "%.*s%s;", atoi(argument), "........", getenv("KEY"));
    snprintf(remembered, sizeof remembered, "%s", getenv("KEY"));
    __asm__ volatile("" : : "r"(copy), "r"(remembered) : "memory");
    t_outer();
    STAY();
}

static void *return_value(void *value)
{
    return value;
}

static void *exit_early(void *value)
{
    pthread_exit(value);
}

static int return_negative(void *unused)
{
    return -7;
}

static int count_mappings(void)
{
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int byte; (byte = getc(maps)) != EOF;)
        count += byte == '\n';
    fclose(maps);
    return count;
}

/* Does not crash: prints by how many mappings 3,000 threads have grown the process. */
static void churn(void)
{
    int before = 0;
    for (int i = 0; i < 1010; i++) {
        void *result;
        pthread_join(start(i % 2 ? return_value : exit_early, &before), &result);
        assert(result == &before);
        pthread_t cancelled = start(i % 2 ? return_value : (void *)t_wait, NULL);
        pthread_cancel(cancelled);
        pthread_join(cancelled, NULL);
        thrd_t thread;
        int number;
        thrd_create(&thread, return_negative, NULL);
        thrd_join(thread, &number);
        assert(number == -7);
        if (i == 10)
            before = count_mappings();
    }
    printf("grew by %d\n", count_mappings() - before);
    exit(0);
}

static const struct {
    const char *name;
    void (*run)(void);
} MODES[] = {
    {"null", t_outer},
    {"divide", t_divide},
    {"illegal", t_illegal},
    {"trap", t_trap},
    {"bus", t_bus},
    {"assert", t_assert},
    {"null-call", t_null_call},
    {"wait", t_wait},
    {"overflow", t_ping},
    {"overflow-thread", overflow_in_thread},
    {"overflow-c11-thread", overflow_in_c11_thread},
    {"threads", among_threads},
    {"all-at-once", all_at_once},
    {"deadlock", deadlock},
    {"in-malloc", t_in_malloc},
    {"double-free", t_double_free},
    {"heap-wiped", t_heap_wiped},
    {"in-dlopen", t_in_dlopen},
    {"loader-locked", with_loader_locked},
    {"no-descriptors", without_descriptors},
    {"no-descriptor-allowed", with_no_descriptor_allowed},
    {"no-address-space", without_address_space},
    {"no-mappings", without_mappings},
    {"no-processes", without_processes},
    {"no-rights", without_rights},
    {"small-files", with_small_files},
    {"stderr-closed", stderr_closed},
    {"stderr-full", stderr_full},
    {"stderr-broken", stderr_broken},
    {"fork", after_fork},
    {"in-signal-handler", t_in_signal_handler},
    {"scribble", t_scribble},
    {"copies", t_copy_secrets},
    {"password", t_copy_password},
    {"churn", churn},
};

int main(int count, char **arguments)
{
#ifdef LINKED
    if (gdbext_handler_install(0) != 0)
        return 99;
#endif
    argument = arguments[count - 1];
    for (size_t i = 0; i < sizeof MODES / sizeof *MODES; i++)
        if (strcmp(arguments[1], MODES[i].name) == 0)
            MODES[i].run();
    return 98;
}
