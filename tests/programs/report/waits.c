/* Blocks threads in the way that its argument names, then has its main thread sent SIGABRT. Each
 * thread's function is called t_WHAT, which is how the tests tell them apart. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "../settle.h"

#define THREAD(name, ...)                                                                          \
    __attribute__((noinline)) static void *t_##name(void *argument)                                \
    {                                                                                              \
        __VA_ARGS__;                                                                               \
        __asm__ volatile("");                                                                      \
        return argument;                                                                           \
    }

enum { PIPE_FD = 40, LISTENER_FD, SOCKET_FD, EPOLL_FD, LOCKED_FD };

pthread_mutex_t config_lock = PTHREAD_MUTEX_INITIALIZER, checked_lock, robust_lock, inheriting_lock;
pthread_rwlock_t written = PTHREAD_RWLOCK_INITIALIZER, being_read = PTHREAD_RWLOCK_INITIALIZER;
pthread_mutex_t idle_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
pthread_once_t set_up = PTHREAD_ONCE_INIT;
pthread_barrier_t meeting;
sem_t slots;
struct {
    char before[0x28];
    pthread_mutex_t lock;
} shop = {"", PTHREAD_MUTEX_INITIALIZER};
/* It has the bytes of a mutex that the main thread holds, but is none. */
int lookalike[10] = {2, 0, 0, 1};
static pthread_t main_thread;
static struct timespec in_an_hour;

static pthread_t start(void *(*function)(void *))
{
    pthread_t thread;
    pthread_create(&thread, NULL, function, NULL);
    return thread;
}

static void stall(void)
{
    for (;;)
        pause();
}

/* With STAY_ALIVE, a byte of output says that a debugger can attach. */
THREAD(watchdog, settle(),
       getenv("STAY_ALIVE") ? write(1, "!", 1) : pthread_kill(main_thread, SIGABRT), stall())
THREAD(mutex, pthread_setname_np(pthread_self(), "worker-3"), pthread_mutex_lock(&config_lock))
THREAD(timed, pthread_mutex_timedlock(&config_lock, &in_an_hour))
THREAD(member, pthread_mutex_lock(&shop.lock))
THREAD(checked, pthread_mutex_lock(&checked_lock))
THREAD(robust, pthread_mutex_lock(&robust_lock))
THREAD(inheriting, pthread_mutex_lock(&inheriting_lock))
THREAD(reader, pthread_rwlock_rdlock(&written))
THREAD(writer, pthread_rwlock_wrlock(&written))
THREAD(after_readers, pthread_rwlock_wrlock(&being_read))
THREAD(condition, pthread_mutex_lock(&idle_lock), pthread_cond_wait(&has_work, &idle_lock))
THREAD(semaphore, sem_wait(&slots))
THREAD(barrier, pthread_barrier_wait(&meeting))
THREAD(runs_once, pthread_once(&set_up, stall))
THREAD(once, pthread_once(&set_up, stall))
THREAD(stream, flockfile(stdout))
THREAD(lookalike, syscall(SYS_futex, lookalike, 128, 2, NULL))
THREAD(read, (void)!read(PIPE_FD, &argument, 1))
THREAD(recv, recv(SOCKET_FD, &argument, 1, 0))
THREAD(accept, accept(LISTENER_FD, NULL, NULL))
THREAD(poll, poll(&(struct pollfd){PIPE_FD, POLLIN}, 1, -1))
THREAD(epoll, epoll_wait(EPOLL_FD, &(struct epoll_event){0}, 1, 3600000))
THREAD(flock, flock(LOCKED_FD, LOCK_EX))
THREAD(sleep, poll(NULL, 0, -1))
THREAD(joiner, pthread_join(start(t_sleep), NULL))
THREAD(leaver, pthread_mutex_lock(&config_lock))
THREAD(keeper, pthread_mutex_lock(&config_lock), stall())
THREAD(crossing, pthread_mutex_lock(&checked_lock), pthread_rwlock_rdlock(&written))

static void make_mutex(pthread_mutex_t *mutex, int (*set)(pthread_mutexattr_t *, int), int value)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    set(&attributes, value);
    pthread_mutex_init(mutex, &attributes);
}

static void open_descriptors(void)
{
    int ends[2], listener = socket(AF_UNIX, SOCK_STREAM, 0);
    struct sockaddr_un place = {AF_UNIX, "listener"};
    (void)!pipe(ends);
    dup2(ends[0], PIPE_FD);
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    dup2(ends[0], SOCKET_FD);
    unlink(place.sun_path);
    (void)!bind(listener, (struct sockaddr *)&place, sizeof place);
    listen(listener, 1);
    dup2(listener, LISTENER_FD);
    dup2(epoll_create1(0), EPOLL_FD);
    flock(open("private-name", O_CREAT | O_RDWR, 0600), LOCK_EX);
    dup2(open("private-name", O_RDWR), LOCKED_FD);
}

static void every_kind(void)
{
    void *(*const threads[])(void *) = {
        t_mutex,         t_timed,  t_member,    t_checked,   t_robust,  t_inheriting,
        t_after_readers, t_reader, t_condition, t_semaphore, t_barrier, t_writer,
        t_lookalike,     t_stream, t_once,      t_read,      t_recv,    t_accept,
        t_poll,          t_epoll,  t_flock,     t_joiner,
    };
    make_mutex(&robust_lock, pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST);
    make_mutex(&inheriting_lock, pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT);
    pthread_mutex_t *held[] = {&config_lock, &shop.lock, &checked_lock, &robust_lock,
                               &inheriting_lock};
    for (size_t i = 0; i < sizeof held / sizeof *held; i++)
        pthread_mutex_lock(held[i]);
    pthread_rwlock_wrlock(&written);
    pthread_rwlock_rdlock(&being_read);
    pthread_barrier_init(&meeting, NULL, 2);
    sem_init(&slots, 0, 0);
    flockfile(stdout);
    lookalike[2] = getpid();
    open_descriptors();
    pthread_t staller = start(t_runs_once);
    settle();
    for (size_t i = 0; i < sizeof threads / sizeof *threads; i++)
        start(threads[i]);
    start(t_watchdog);
    pthread_join(staller, NULL);
}

int main(int argc, char **argv)
{
    const char *how = argv[1];
    pthread_t other = 0;
    main_thread = pthread_self();
    in_an_hour.tv_sec = time(NULL) + 3600;
    make_mutex(&checked_lock, pthread_mutexattr_settype, PTHREAD_MUTEX_ERRORCHECK);
    if (strcmp(how, "every-kind") == 0) {
        every_kind();
    } else if (strstr(how, "join-cycle")) {
        pthread_mutex_lock(&checked_lock);
        other = start(t_checked);
    } else if (strcmp(how, "rwlock-cycle") == 0) {
        pthread_rwlock_wrlock(&written);
        start(t_crossing);
    } else if (strcmp(how, "self") == 0) {
        pthread_mutex_lock(&config_lock);
    } else if (strcmp(how, "owner-exited") == 0) {
        pthread_join(start(t_leaver), NULL);
    } else if (strcmp(how, "owner-forked") == 0) {
        start(t_keeper);
        settle();
        if (fork())
            return wait(NULL) < 0;
    } else if (strcmp(how, "hang-behind-mutex") == 0) {
        start(t_keeper);
        settle();
        other = start(t_mutex);
    } else {
        open_descriptors();
        other = start(t_read);
    }
    settle();
    start(t_watchdog);
    if (strcmp(how, "timed-join-cycle") == 0)
        pthread_timedjoin_np(other, NULL, &in_an_hour);
    else if (other)
        pthread_join(other, NULL);
    else
        pthread_mutex_lock(strcmp(how, "rwlock-cycle") == 0 ? &checked_lock : &config_lock);
    return 1;
}
