#include "base/attempt.h"

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/cleanup.h"

typedef struct {
    Attempt *attempt;
    sigjmp_buf *escape; /* of the innermost guard */
} ThreadState;

/* With any other TLS model, a thread's first access would allocate, even in a signal handler. */
static __thread ThreadState this_thread __attribute__((tls_model("initial-exec")));

/* The handlers are installed only while some thread is in an attempt. */
static const int FAULTS[] = {SIGBUS, SIGSEGV, SIGABRT};
static struct sigaction host_handlers[COUNT_OF(FAULTS)];
static size_t handler_users;
static pthread_mutex_t handlers_lock = PTHREAD_MUTEX_INITIALIZER;

static const Error LOST_PAGE = {ERROR_CHANGED, "a symbol file was cut short while it was being "
                                               "read, or its disk is full or has failed; check the "
                                               "space in the download cache, and try again"};

static void record(const Error *error)
{
    Attempt *attempt = this_thread.attempt;
    if (attempt && !atomic_exchange(&attempt->failed, true))
        attempt->error = *error;
}

static bool replace_with_zeros(void *address)
{
    uintptr_t page = (uintptr_t)getpagesize();
    return mmap((char *)address - (uintptr_t)address % page, page, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
}

static void pass_to_host(int number, siginfo_t *info, void *context)
{
    const struct sigaction *host = host_handlers;
    for (size_t i = 0; i < COUNT_OF(FAULTS); i++)
        host = FAULTS[i] == number ? &host_handlers[i] : host;
    if (host->sa_handler == SIG_DFL || host->sa_handler == SIG_IGN) {
        sigaction(number, host, NULL);
        if (info->si_code <= 0) /* a real fault recurs on return; a sent signal does not */
            raise(number);
    } else if (host->sa_flags & SA_SIGINFO) {
        host->sa_sigaction(number, info, context);
    } else {
        host->sa_handler(number);
    }
}

static void on_fault(int number, siginfo_t *info, void *context)
{
    if (this_thread.attempt && number == SIGBUS && info->si_code == BUS_ADRERR) {
        record(&LOST_PAGE);
        if (replace_with_zeros(info->si_addr))
            return;
    }
    /* libdw aborts when it cannot grow a hash table. Any other abort goes to the host's handler. */
    if (this_thread.escape && (number == SIGABRT ? errno == ENOMEM : info->si_code > 0))
        attempt_abandon();
    pass_to_host(number, info, context);
}

static void use_handlers(bool wanted)
{
    const struct sigaction ours = {.sa_sigaction = on_fault,
                                   .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};
    pthread_mutex_lock(&handlers_lock);
    bool changes = wanted ? !handler_users++ : !--handler_users;
    for (size_t i = 0; changes && i < COUNT_OF(FAULTS); i++) {
        struct sigaction found;
        sigaction(FAULTS[i], wanted ? &ours : &host_handlers[i],
                  wanted ? &host_handlers[i] : &found);
        if (!wanted && found.sa_sigaction != on_fault) /* the host replaced ours meanwhile */
            sigaction(FAULTS[i], &found, NULL);
    }
    pthread_mutex_unlock(&handlers_lock);
}

void attempt_begin(Attempt *attempt)
{
    attempt->outer = this_thread.attempt;
    attempt->review = NULL;
    atomic_init(&attempt->failed, false);
    atomic_init(&attempt->abandoned, false);
    if (!attempt->outer)
        use_handlers(true);
    this_thread.attempt = attempt;
}

bool attempt_end(Attempt *attempt, Error *error)
{
    if (attempt->review)
        attempt->review(attempt->context);
    this_thread.attempt = attempt->outer;
    if (!attempt->outer)
        use_handlers(false);
    if (attempt->failed)
        *error = attempt->error;
    return !attempt->failed;
}

Attempt *attempt_current(void)
{
    return this_thread.attempt;
}

void attempt_fail(ErrorCode code, const char *format, ...)
{
    Error error = {code};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    record(&error);
}

void attempt_fail_errno(const char *verb, const char *path)
{
    int cause = errno;
    if (cause == ENOMEM)
        attempt_fail(ERROR_MEMORY, OUT_OF_MEMORY);
    else
        attempt_fail(ERROR_SYSTEM, "cannot %s %.300s: %s; %s, then try again", verb,
                     path ?: "a symbol file", strerror(cause),
                     cause == EMFILE || cause == ENFILE ? "raise `ulimit -n`"
                     : cause == EACCES                  ? "check its permissions"
                                                        : "check its disk");
    errno = cause;
}

bool attempt_failed(void)
{
    return this_thread.attempt && this_thread.attempt->failed;
}

/* Where brk cannot grow the heap, as under qemu-user, even a successful malloc sets ENOMEM. In that
 * case a large mapping succeeds, but not directly after the heap. */
static bool is_heap_boxed_in(void)
{
    enum { AMPLE = 64 << 20 };
    char *end = sbrk(0);
    end += -(uintptr_t)end % (uintptr_t)getpagesize();
    void *room = mmap(end, AMPLE, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room != MAP_FAILED)
        munmap(room, AMPLE);
    return room != MAP_FAILED && room != end;
}

void attempt_check_errno(const char *path)
{
    if (errno == ENOMEM ? !is_heap_boxed_in()
                        : errno == EIO || errno == ESTALE || errno == EMFILE || errno == ENFILE)
        attempt_fail_errno("read", path);
}

static bool is_abandoned(void)
{
    return this_thread.attempt && this_thread.attempt->abandoned;
}

/* If an inner guard was abandoned, the enclosing guarded work is abandoned too. */
static void resume(ThreadState state, int saved_errno)
{
    this_thread = state;
    errno = saved_errno;
    if (state.escape && is_abandoned())
        attempt_abandon();
}

void attempt_guard(void (*work)(void *context), void *context, const char *path)
{
    if (is_abandoned())
        return;
    sigjmp_buf escape;
    const ThreadState before = this_thread;
    const int errno_before = errno;
    errno = 0;
    if (sigsetjmp(escape, false) == 0) {
        this_thread.escape = &escape;
        work(context);
        attempt_check_errno(path);
    } else if (!before.attempt) {
        abort();
    } else {
        before.attempt->abandoned = true;
        if (errno == ENOMEM)
            attempt_fail(ERROR_MEMORY, OUT_OF_MEMORY);
        else
            attempt_fail(ERROR_DAMAGED, "%.300s is too damaged to read; replace it",
                         path ?: "a symbol file");
    }
    resume(before, errno_before);
}

void attempt_abandon(void)
{
    if (!this_thread.escape)
        abort();
    siglongjmp(*this_thread.escape, 1);
}

void attempt_assist(Attempt *attempt, void (*work)(void *context), void *context)
{
    const ThreadState before = this_thread;
    const int errno_before = errno;
    this_thread = (ThreadState){attempt};
    work(context);
    resume(before, errno_before);
}
