#include "preload/handler/resets.h"

#include <dlfcn.h>

#include "preload/handler/system.h"

typedef int SetAction(int, const struct sigaction *, struct sigaction *);
typedef void PlainHandler(int);
typedef PlainHandler *SetHandler(int, PlainHandler *);

static _Atomic(const struct sigaction *) heirs[SIGSYS + 1];
static atomic_int giving_threads[SIGSYS + 1];
static struct sigaction one_shots[SIGSYS + 1]; /* handlers that asked for SA_RESETHAND */

/* A static program has no next definition to look up, but libc's has a second name. Naming
 * sigignore, which calls it, brings it into the link. */
extern SetAction __sigaction __attribute__((weak));
extern int ignore_signal(int) __asm__("sigignore");
static __attribute__((used)) void *const BRINGS_IN_SIGACTION = ignore_signal;

static _Atomic(SetAction *) next_sigaction;
static _Atomic(SetHandler *) next_signal;

/* dlsym is not for signal handlers, but another library's constructor may come first. */
__attribute__((constructor)) static void find_next_functions(void)
{
    if (next_sigaction)
        return;
    next_signal = (SetHandler *)dlsym(RTLD_NEXT, "signal");
    SetAction *found = (SetAction *)dlsym(RTLD_NEXT, "sigaction");
    next_sigaction = found ? found : __sigaction;
}

int resets_sigaction(int signal, const struct sigaction *action, struct sigaction *old)
{
    find_next_functions();
    return next_sigaction(signal, action, old);
}

void resets_inherit(int signal, const struct sigaction *heir)
{
    heirs[signal] = heir;
}

int resets_take_thread(int signal)
{
    return atomic_exchange(&giving_threads[signal], 0);
}

static const struct sigaction *heir_of(int signal)
{
    return signal > 0 && signal <= SIGSYS ? heirs[signal] : NULL;
}

static bool is_function(PlainHandler *handler)
{
    return handler != SIG_DFL && handler != SIG_IGN;
}

/* Whether a reset now would be another handler's. A wrapper such as `timeout`, which has none,
 * resets the signal to die as its child did; that is no crash. */
static bool is_giving_up(int signal)
{
    struct sigaction current;
    resets_sigaction(signal, NULL, &current);
    if (current.sa_handler == heirs[signal]->sa_handler)
        return giving_threads[signal] == system_tid();
    return is_function(current.sa_handler);
}

/* Emulates SA_RESETHAND, but resets to our handler (the heir) instead of SIG_DFL. */
static void run_one_shot(int signal, siginfo_t *info, void *context)
{
    giving_threads[signal] = system_tid();
    resets_sigaction(signal, heirs[signal], NULL);
    one_shots[signal].sa_sigaction(signal, info, context);
}

EXPORTED int sigaction(int signal, const struct sigaction *action, struct sigaction *old)
{
    const struct sigaction *heir = heir_of(signal);
    if (!heir)
        return resets_sigaction(signal, action, old);
    struct sigaction one_shot_so_far = one_shots[signal], stand_in;
    if (action && action->sa_handler == SIG_DFL && is_giving_up(signal)) {
        giving_threads[signal] = system_tid();
        action = heir;
    } else if (action && action->sa_handler == SIG_DFL &&
               action->sa_restorer == find_next_functions) {
        action = heir; /* it puts back what it was given below */
    } else if (action && action->sa_flags & SA_RESETHAND && is_function(action->sa_handler)) {
        stand_in = one_shots[signal] = *action;
        stand_in.sa_sigaction = run_one_shot;
        stand_in.sa_flags = (int)(action->sa_flags & ~SA_RESETHAND) | SA_SIGINFO;
        action = &stand_in;
    }
    /* Since glibc 2.41, abort() with SIGABRT blocked bypasses every handler. */
    if (action && action->sa_handler != heir->sa_handler) {
        stand_in = *action;
        sigdelset(&stand_in.sa_mask, SIGABRT);
        action = &stand_in;
    }
    int result = resets_sigaction(signal, action, old);
    if (result == 0 && old && old->sa_sigaction == run_one_shot)
        *old = one_shot_so_far;
    /* A program that only asks is told what it would be told alone. Rust sets up its report of a
     * stack overflow only if there is no handler, and a JVM that finds one writes no hs_err file.
     */
    if (result == 0 && old && old->sa_handler == heir->sa_handler && !action)
        *old = (struct sigaction){.sa_handler = SIG_DFL, .sa_restorer = find_next_functions};
    return result;
}

EXPORTED PlainHandler *signal(int signal, PlainHandler *handler)
{
    find_next_functions();
    if (!heir_of(signal) && next_signal)
        return next_signal(signal, handler);
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART}, old;
    return sigaction(signal, &action, &old) == 0 ? old.sa_handler : SIG_ERR;
}
