#include "preload/handler/resets.h"

#include <dlfcn.h>

#include "preload/handler/system.h"

typedef int SetAction(int, const struct sigaction *, struct sigaction *);
typedef void PlainHandler(int);
typedef PlainHandler *SetHandler(int, PlainHandler *);

static _Atomic(const struct sigaction *) heirs[SIGSYS + 1];
static atomic_int giving_threads[SIGSYS + 1];
static struct sigaction asked_for[SIGSYS + 1]; /* the program's own, as it gave them */
static atomic_int last_reset;
static atomic_bool is_revealed;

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

void resets_reveal(void)
{
    is_revealed = true;
}

bool resets_is_relayed(int signal)
{
    return last_reset == signal;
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

/* Whether a reset now would be another handler's. */
static bool is_giving_up(int signal, const struct sigaction *heir)
{
    struct sigaction current;
    resets_sigaction(signal, NULL, &current);
    if (current.sa_handler == heir->sa_handler)
        return giving_threads[signal] && giving_threads[signal] == system_tid();
    return is_function(current.sa_handler);
}

/* Emulates SA_RESETHAND, but resets to our handler (the heir) instead of SIG_DFL. */
static void run_one_shot(int signal, siginfo_t *info, void *context)
{
    giving_threads[signal] = system_tid();
    resets_sigaction(signal, heirs[signal], NULL);
    asked_for[signal].sa_sigaction(signal, info, context);
}

void resets_step_aside(void)
{
    for (int signal = 1; signal <= SIGSYS; signal++) {
        const struct sigaction *heir = atomic_exchange(&heirs[signal], NULL);
        struct sigaction current;
        if (!heir || resets_sigaction(signal, NULL, &current) != 0)
            continue;
        if (current.sa_handler == heir->sa_handler)
            resets_sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
        else if (current.sa_sigaction == run_one_shot)
            resets_sigaction(signal, &asked_for[signal], NULL);
    }
}

/* The action that the kernel gets in place of the program's. */
static struct sigaction stand_in_for(int signal, const struct sigaction *action,
                                     const struct sigaction *heir)
{
    if (action->sa_handler == SIG_DFL && is_giving_up(signal, heir)) {
        giving_threads[signal] = system_tid();
        last_reset = 0;
    }
    if (action->sa_handler == SIG_DFL && action->sa_restorer == find_next_functions)
        last_reset = 0; /* it only puts back what `sigaction` has given it */
    /* `signal` puts back only the function, without SA_SIGINFO and SA_ONSTACK. */
    if (action->sa_handler == SIG_DFL || action->sa_handler == heir->sa_handler)
        return *heir;
    struct sigaction stand_in = *action;
    if (action->sa_flags & SA_RESETHAND && is_function(action->sa_handler)) {
        stand_in.sa_sigaction = run_one_shot;
        stand_in.sa_flags = (int)(action->sa_flags & ~SA_RESETHAND) | SA_SIGINFO;
    }
    /* Since glibc 2.41, abort() with SIGABRT blocked bypasses every handler. */
    sigdelset(&stand_in.sa_mask, SIGABRT);
    return stand_in;
}

/* Turns the kernel's action back into the one that the program has asked for. */
static void undo_stand_in(const struct sigaction *asked, struct sigaction *action)
{
    const int changed = (int)(SA_RESETHAND | SA_SIGINFO);
    if (action->sa_sigaction == run_one_shot) {
        action->sa_sigaction = asked->sa_sigaction;
        action->sa_flags = (action->sa_flags & ~changed) | (asked->sa_flags & changed);
    }
    if (action->sa_handler == asked->sa_handler && sigismember(&asked->sa_mask, SIGABRT))
        sigaddset(&action->sa_mask, SIGABRT);
}

EXPORTED int sigaction(int signal, const struct sigaction *action, struct sigaction *old)
{
    if (action && action->sa_handler == SIG_DFL)
        last_reset = signal;
    const struct sigaction *heir = heir_of(signal);
    if (!heir)
        return resets_sigaction(signal, action, old);
    struct sigaction asked_so_far = asked_for[signal], stand_in;
    if (action) {
        stand_in = stand_in_for(signal, action, heir);
        if (is_function(action->sa_handler) && action->sa_handler != heir->sa_handler)
            asked_for[signal] = *action;
    }
    int result = resets_sigaction(signal, action ? &stand_in : NULL, old);
    if (result != 0 || !old)
        return result;
    /* The program is told what it would be told alone. Rust sets up its report of a stack overflow
     * only if there is no handler, and a JVM that finds one writes no hs_err file. */
    if (old->sa_handler == heir->sa_handler && !(action && is_revealed))
        *old = (struct sigaction){.sa_handler = SIG_DFL, .sa_restorer = find_next_functions};
    else
        undo_stand_in(&asked_so_far, old);
    return 0;
}

EXPORTED PlainHandler *signal(int signal, PlainHandler *handler)
{
    find_next_functions();
    if (handler == SIG_DFL)
        last_reset = signal;
    if (!heir_of(signal) && next_signal)
        return next_signal(signal, handler);
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART}, old;
    return sigaction(signal, &action, &old) == 0 ? old.sa_handler : SIG_ERR;
}
