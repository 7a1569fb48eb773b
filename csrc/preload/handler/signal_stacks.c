#include "preload/handler/signal_stacks.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <threads.h>
#include <time.h>

#include "preload/handler/system.h"

/* Other handlers that ask for an alternate stack get this one too, so it is not small. */
enum { STACK_SIZE = 128 << 10, SPARE_STACKS = 64 };

typedef int CreateThread(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

/* What a new thread is to run. It travels at the top of its signal stack. */
typedef struct {
    void *(*function)(void *);
    void *argument;
} Start;

static atomic_bool enabled;
static pthread_key_t stack_key;
static _Atomic(char *) spare_stacks[SPARE_STACKS];

static size_t guard_size(void)
{
    return getauxval(AT_PAGESZ);
}

static char *take_stack(void)
{
    for (size_t i = 0; i < SPARE_STACKS; i++) {
        char *stack = spare_stacks[i] ? atomic_exchange(&spare_stacks[i], NULL) : NULL;
        if (stack)
            return stack;
    }
    char *guard = mmap(NULL, guard_size() + STACK_SIZE, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (guard == MAP_FAILED)
        return NULL;
    if (mprotect(guard + guard_size(), STACK_SIZE, PROT_READ | PROT_WRITE) == 0)
        return guard + guard_size();
    munmap(guard, guard_size() + STACK_SIZE);
    return NULL;
}

static void give_back(char *stack)
{
    for (size_t i = 0; i < SPARE_STACKS; i++) {
        char *vacant = NULL;
        if (!spare_stacks[i] && atomic_compare_exchange_strong(&spare_stacks[i], &vacant, stack))
            return;
    }
    munmap(stack - guard_size(), guard_size() + STACK_SIZE);
}

static void on_thread_exit(void *stack)
{
    stack_t off = {.ss_flags = SS_DISABLE}, old;
    if (syscall(SYS_sigaltstack, &off, &old) != 0)
        return; /* the thread is ending from within a handler */
    if (old.ss_sp != stack && !(old.ss_flags & SS_DISABLE))
        syscall(SYS_sigaltstack, &old, NULL);
    give_back(stack);
}

/* A stack that the thread has already, from a sanitizer or a runtime, stays. */
static void adopt(char *stack)
{
    stack_t own = {.ss_sp = stack, .ss_size = STACK_SIZE}, old;
    if (syscall(SYS_sigaltstack, &own, &old) != 0) {
        give_back(stack);
    } else if (!(old.ss_flags & SS_DISABLE) || pthread_setspecific(stack_key, stack) != 0) {
        syscall(SYS_sigaltstack, &old, NULL);
        give_back(stack);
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
    char *stack = take_stack();
    if (!stack)
        return ENOMEM;
    adopt(stack);
    return 0;
}

static Start *start_of(char *stack)
{
    return (Start *)(stack + STACK_SIZE) - 1;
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
    char *stack = enabled ? take_stack() : NULL;
    if (!stack)
        return create(thread, attributes, function, argument);
    *start_of(stack) = (Start){function, argument};
    int error = create(thread, attributes, run_thread, stack);
    if (error)
        give_back(stack);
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
