#include "preload/handler/signal_stacks.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <threads.h>
#include <time.h>

#include "preload/handler/seccomp.h"
#include "preload/handler/stack_pool.h"
#include "preload/handler/system.h"

typedef int CreateThread(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

/* What a new thread is to run. It travels at the top of its signal stack. */
typedef struct {
    void *(*function)(void *);
    void *argument;
} Start;

static atomic_bool enabled;
static pthread_key_t stack_key;

/* The key's value is the thread's stack, plus 1 once the thread has begun to end. */
static char *stack_in(void *value)
{
    return (char *)value - ((uintptr_t)value & 1);
}

static void on_thread_exit(void *value)
{
    char *stack = stack_in(value);
    /* Come again after the other keys' destructors, which may overflow the stack too. */
    if (value == stack && pthread_setspecific(stack_key, stack + 1) == 0)
        return;
    stack_t off = {.ss_flags = SS_DISABLE}, old;
    if (seccomp_is_likely() || syscall(SYS_sigaltstack, &off, &old) != 0)
        return; /* it fails if the thread is ending from within a handler */
    if (old.ss_sp != stack && !(old.ss_flags & SS_DISABLE))
        syscall(SYS_sigaltstack, &old, NULL);
    stack_pool_give_back(stack);
}

/* A stack that the thread has already, from a sanitizer or a runtime, stays. */
static void adopt(char *stack)
{
    stack_t own = {.ss_sp = stack, .ss_size = SIGNAL_STACK_SIZE}, old;
    if (seccomp_is_likely() || syscall(SYS_sigaltstack, &own, &old) != 0) {
        stack_pool_give_back(stack);
    } else if (!(old.ss_flags & SS_DISABLE) || pthread_setspecific(stack_key, stack) != 0) {
        syscall(SYS_sigaltstack, &old, NULL);
        stack_pool_give_back(stack);
    }
}

static int key_error;

static void create_key(void)
{
    key_error = pthread_key_create(&stack_key, on_thread_exit);
}

static int ensure_key(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_key);
    return key_error;
}

int signal_stacks_enable(void)
{
    enabled = ensure_key() == 0;
    return key_error;
}

int signal_stacks_add_this_thread(void)
{
    if (ensure_key() != 0 || pthread_getspecific(stack_key))
        return key_error;
    char *stack = stack_pool_take();
    if (!stack)
        return ENOMEM;
    adopt(stack);
    return 0;
}

static Start *start_of(char *stack)
{
    return (Start *)(stack + SIGNAL_STACK_SIZE) - 1;
}

static __attribute__((noinline)) Start begin_thread(char *stack)
{
    Start start = *start_of(stack);
    adopt(stack);
    return start;
}

/* It ends in a tail call, and so leaves no frame in the thread's stack. */
static void *run_thread(void *stack)
{
    Start start = begin_thread(stack);
    return start.function(start.argument);
}

/* A static program has no next definition to look up, but libc's has a second name. Naming
 * timer_create, which calls it, brings it into the link. */
extern CreateThread __pthread_create __attribute__((weak));
static __attribute__((used)) void *const BRINGS_IN_PTHREAD_CREATE = timer_create;

static CreateThread *next_pthread_create(void)
{
    static _Atomic(CreateThread *) next;
    if (!next)
        next = __pthread_create ? __pthread_create
                                : (CreateThread *)dlsym(RTLD_NEXT, "pthread_create");
    return next;
}

EXPORTED int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                            void *(*function)(void *), void *argument)
{
    CreateThread *create = next_pthread_create();
    char *stack = enabled && !seccomp_is_likely() ? stack_pool_take() : NULL;
    if (!stack)
        return create(thread, attributes, function, argument);
    *start_of(stack) = (Start){function, argument};
    int error = create(thread, attributes, run_thread, stack);
    if (error)
        stack_pool_give_back(stack);
    return error;
}

/* libc's does not go through pthread_create. On these machines an int is returned in the low half
 * of a pointer's register, which is the half that thrd_join reads. */
EXPORTED int thrd_create(thrd_t *thread, thrd_start_t function, void *argument)
{
    void *untyped = function;
    int error = pthread_create((pthread_t *)thread, NULL, untyped, argument);
    return !error ? thrd_success : error == ENOMEM ? thrd_nomem : thrd_error;
}

/* A program must not get hold of our stack when it replaces it: AddressSanitizer, for one, unmaps
 * the stack that it gets back. One that only asks is told the truth, so that it adds no stack of
 * its own: Rust's 8 KB have no room for the signal of its abort on top of the overflow's. */
EXPORTED int sigaltstack(const stack_t *stack, stack_t *old)
{
    stack_t replaced;
    if (!stack || !enabled)
        return (int)syscall(SYS_sigaltstack, stack, old);
    if (syscall(SYS_sigaltstack, stack, &replaced) != 0)
        return -1;
    char *own = stack_in(pthread_getspecific(stack_key));
    if (own && stack->ss_flags & SS_DISABLE)
        syscall(SYS_sigaltstack, &(stack_t){.ss_sp = own, .ss_size = SIGNAL_STACK_SIZE}, NULL);
    if (old)
        *old = own && replaced.ss_sp == own ? (stack_t){.ss_flags = SS_DISABLE} : replaced;
    return 0;
}
