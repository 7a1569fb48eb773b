#include "runtime/handler/resets.h"

#include <dlfcn.h>

#include "runtime/handler/system.h"

typedef int SetAction(int, const struct sigaction *, struct sigaction *);
typedef void PlainHandler(int);
typedef PlainHandler *SetHandler(int, PlainHandler *);

static _Atomic(const struct sigaction *) heirs[SIGTERM + 1];
static atomic_int giving_threads[SIGTERM + 1];

/* A static program has no next definition to look up, but libc's has a second name. */
extern SetAction __sigaction __attribute__((weak));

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

/* Only from another handler. A wrapper such as `timeout`, which has none, resets the signal to
 * die as its child did; that is no crash. */
static const struct sigaction *heir_of(int signal, PlainHandler *handler)
{
    const struct sigaction *heir = signal > 0 && signal <= SIGTERM ? heirs[signal] : NULL;
    struct sigaction current;
    if (!heir || handler != SIG_DFL || resets_sigaction(signal, NULL, &current) != 0 ||
        current.sa_handler == SIG_DFL || current.sa_handler == SIG_IGN ||
        current.sa_handler == heir->sa_handler)
        return NULL;
    giving_threads[signal] = system_tid();
    return heir;
}

EXPORTED int sigaction(int signal, const struct sigaction *action, struct sigaction *old)
{
    const struct sigaction *heir = action ? heir_of(signal, action->sa_handler) : NULL;
    return resets_sigaction(signal, heir ? heir : action, old);
}

EXPORTED PlainHandler *signal(int signal, PlainHandler *handler)
{
    find_next_functions();
    const struct sigaction *heir = heir_of(signal, handler);
    if (!heir && next_signal)
        return next_signal(signal, handler);
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART}, old;
    return resets_sigaction(signal, heir ? heir : &action, &old) == 0 ? old.sa_handler : SIG_ERR;
}
