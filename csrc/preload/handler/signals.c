#include "preload/handler/signals.h"

#include <errno.h>

#include "preload/handler/crash.h"
#include "preload/handler/memory.h"
#include "preload/handler/report.h"
#include "preload/handler/resets.h"
#include "preload/handler/system.h"
#include "preload/handler/turn.h"
#include "preload/handler/workspace.h"

static const int CRASH_SIGNALS[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};

enum {
    /* If a handler returns this many times in a row without changing anything, the fault will recur
     * for ever. */
    MAX_FUTILE_RETRIES = 1000,
    LAYERS = 3,
};

typedef struct {
    bool used;
    struct sigaction action;
    atomic_bool goes_first; /* it is known, or thought, to recover from faults */
} Previous;

/* A handler that was installed on top of this one may call it. If this one is then installed on top
 * again, the two would call each other for ever. So each layer has an entry point of its own. Under
 * layer 0 there is no handler. */
static Previous previous_handlers[LAYERS][SIGSYS + 1];
static const Settings *settings;

typedef struct {
    int signal;
    siginfo_t *info;
    ucontext_t *context;
    Previous *previous;
    uintptr_t frame;
    void *disposition; /* on entry: this handler, or another that has called it */
} Delivery;

/* libc leaves out the signal with which another thread's report stops this one. */
static void allow_only_stopping(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
}

/* False if the fault is left to `previous_handler`. */
static bool report_once(const Delivery *delivery, uintptr_t previous_handler)
{
    allow_only_stopping();
    if (!turn_take(delivery->frame))
        return true;
    bool reported = crash_report(settings, delivery->info, delivery->context, previous_handler);
    turn_start_aftermath();
    return reported;
}

static void *disposition_of(int signal)
{
    KernelAction action;
    system_action(signal, NULL, &action);
    return action.handler;
}

static bool is_ours(const void *handler);

/* Whether the instruction will fault again if the handler returns to it. */
static bool will_recur(const siginfo_t *info)
{
    if (!is_fault(info) || info->si_signo == SIGTRAP)
        return false;
    return info->si_signo == SIGILL || info->si_signo == SIGFPE ||
           !memory_probe((uintptr_t)info->si_addr);
}

/* The signal comes again, with its original details, as the handler returns. So the kernel's core
 * shows the crash and not the handler. */
static void die(const Delivery *delivery)
{
    /* A handler that called this one goes on, and init survives a signal that it sends itself. */
    if (is_ours(disposition_of(delivery->signal)) && system_pid() != 1) {
        threads_hold();
        sigfillset(&delivery->context->uc_sigmask);
        sigdelset(&delivery->context->uc_sigmask, delivery->signal);
    } else {
        threads_resume();
    }
    turn_leave_handler();
    system_action(delivery->signal, &(KernelAction){0}, NULL);
    if (system_pid() == 1 && delivery->signal == SIGTRAP && is_fault(delivery->info))
        arch_repeat_trap(delivery->context);
    /* A real fault gets the kernel's log line too. SI_KERNEL may have no instruction behind it. */
    if (will_recur(delivery->info) && delivery->info->si_code != SI_KERNEL)
        return;
    if (syscall(SYS_rt_tgsigqueueinfo, system_pid(), system_tid(), delivery->signal,
                delivery->info) != 0)
        syscall(SYS_tgkill, system_pid(), system_tid(), delivery->signal);
}

/* As the kernel would. */
static void call_previous(const Delivery *delivery)
{
    struct sigaction *stored = &delivery->previous->action, action = *stored;
    if (action.sa_flags & SA_RESETHAND) {
        stored->sa_handler = SIG_DFL;
        system_action(delivery->signal, &(KernelAction){0}, NULL);
    }
    uint64_t blocked, also_blocked;
    memcpy(&blocked, &delivery->context->uc_sigmask, sizeof blocked);
    memcpy(&also_blocked, &action.sa_mask, sizeof also_blocked);
    if (!(action.sa_flags & SA_NODEFER))
        also_blocked |= SIGNAL_BIT(delivery->signal);
    system_set_blocked(blocked | also_blocked);
    if (action.sa_flags & SA_SIGINFO)
        action.sa_sigaction(delivery->signal, delivery->info, delivery->context);
    else
        action.sa_handler(delivery->signal);
}

typedef enum {
    RECOVERED,
    PASSED_ON, /* it has set another handler, or none, for when the signal comes again */
    IGNORED,   /* nothing has changed, so the fault will recur */
} Outcome;

static Outcome offer_to_previous(const Delivery *delivery)
{
    Registers before, after;
    arch_registers(delivery->context, &before);
    call_previous(delivery);
    if (disposition_of(delivery->signal) != delivery->disposition)
        return PASSED_ON;
    arch_registers(delivery->context, &after);
    bool unchanged = memcmp(&before, &after, sizeof before) == 0;
    return unchanged && will_recur(delivery->info) ? IGNORED : RECOVERED;
}

/* A handler may be waiting for another thread to fix the fault. */
static bool is_futile(Outcome outcome)
{
    static atomic_uint retries;
    if (outcome == IGNORED)
        return ++retries >= MAX_FUTILE_RETRIES;
    retries = 0;
    return false;
}

static void previous_then_report(const Delivery *delivery)
{
    Outcome outcome = offer_to_previous(delivery);
    if (is_futile(outcome)) {
        report_once(delivery, 0);
        die(delivery);
    } else if (outcome == PASSED_ON && disposition_of(delivery->signal) == SIG_DFL) {
        report_once(delivery, 0);
        threads_resume();
    }
}

static void previous_after_report(const Delivery *delivery)
{
    threads_resume();
    Outcome outcome = offer_to_previous(delivery);
    if (outcome == IGNORED) {
        die(delivery);
    } else if (outcome == PASSED_ON) {
        turn_leave_handler();
    } else {
        delivery->previous->goes_first = is_fault(delivery->info);
        turn_give_up();
    }
}

/* A handler that gives the signal up may raise it with kill, and then any thread can get it. */
static void leave_to_crashed_thread(const Delivery *delivery)
{
    if (delivery->info->si_code != SI_USER || delivery->info->si_pid != system_pid())
        return;
    int crashed = resets_take_thread(delivery->signal);
    if (!crashed || crashed == system_tid())
        return;
    allow_only_stopping();
    if (syscall(SYS_tgkill, system_pid(), crashed, delivery->signal) == 0)
        system_sleep_ms(AFTERMATH_MS);
}

static bool is_relayed(const siginfo_t *info)
{
    return info->si_code <= 0 && info->si_pid == system_pid() && resets_is_relayed(info->si_signo);
}

/* Without a handler, the kernel drops a signal that another process sends to a container's init.
 * SIGTERM is reported all the same: SIGKILL usually follows, and the user has asked for it. */
static bool is_survived(const siginfo_t *info)
{
    return info->si_code <= 0 && info->si_pid != 1 && info->si_signo != SIGTERM &&
           system_pid() == 1;
}

static void handle(Delivery *delivery)
{
    Previous *previous = delivery->previous;
    if (previous->action.sa_handler == SIG_DFL) {
        if (is_survived(delivery->info))
            return;
        if (!is_relayed(delivery->info)) {
            leave_to_crashed_thread(delivery);
            report_once(delivery, 0);
        }
        die(delivery);
        return;
    }
    delivery->disposition = disposition_of(delivery->signal);
    bool may_recover = is_fault(delivery->info) && !(previous->action.sa_flags & SA_RESETHAND);
    if (!may_recover || !previous->goes_first) {
        if (report_once(delivery, may_recover ? (uintptr_t)previous->action.sa_handler : 0)) {
            previous_after_report(delivery);
            return;
        }
        threads_resume();
        previous->goes_first = true;
        turn_give_up();
    }
    previous_then_report(delivery);
}

static void enter(int layer, int signal, siginfo_t *info, void *context)
{
    int saved_errno = errno;
    Delivery delivery = {signal, info, context, &previous_handlers[layer][signal]};
    delivery.frame = (uintptr_t)&delivery;
    /* A later handler may call this one with only the signal's number, and no siginfo. Then step
     * aside. */
    if (!delivery.previous->goes_first &&
        !(memory_probe((uintptr_t)info) && memory_probe((uintptr_t)context) &&
          info->si_signo == signal)) {
        resets_sigaction(signal, &delivery.previous->action, NULL);
        syscall(SYS_tgkill, system_pid(), system_tid(), signal);
    } else {
        handle(&delivery);
    }
    errno = saved_errno;
}

static void enter_0(int signal, siginfo_t *info, void *context)
{
    enter(0, signal, info, context);
}

static void enter_1(int signal, siginfo_t *info, void *context)
{
    enter(1, signal, info, context);
}

static void enter_2(int signal, siginfo_t *info, void *context)
{
    enter(2, signal, info, context);
}

static bool is_ours(const void *handler)
{
    return handler == enter_0 || handler == enter_1 || handler == enter_2;
}

static struct sigaction action_for(int layer, bool restarts)
{
    static SignalHandler *const ENTRY_POINTS[LAYERS] = {enter_0, enter_1, enter_2};
    struct sigaction action = {.sa_sigaction = ENTRY_POINTS[layer]};
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | (restarts ? SA_RESTART : 0);
    sigfillset(&action.sa_mask);
    return action;
}

/* LAYERS if all are taken. */
static int layer_over(int signal, const struct sigaction *old)
{
    int layer = old->sa_handler != SIG_DFL;
    while (layer && layer < LAYERS && previous_handlers[layer][signal].used)
        layer++;
    return layer;
}

static void catch_signal(int signal)
{
    static struct sigaction heir;
    struct sigaction old;
    resets_sigaction(signal, NULL, &old);
    int layer = layer_over(signal, &old);
    /* Leave an ignored signal ignored: with a handler it would interrupt system calls, and children
     * would not inherit SIG_IGN. */
    if (old.sa_handler == SIG_IGN || is_ours(old.sa_handler) || layer == LAYERS)
        return;
    /* A program that handles SIGSYS emulates system calls with it, and has not crashed. */
    if (signal == SIGSYS && layer)
        return;
    previous_handlers[layer][signal] = (Previous){.used = true, .action = old};
    struct sigaction action = action_for(layer, !layer || old.sa_flags & SA_RESTART);
    resets_sigaction(signal, &action, NULL);
    system_learn_restorer(signal);
    heir = action_for(0, true);
    resets_inherit(signal, &heir);
}

int signals_install(const Settings *chosen)
{
    if (!workspace_reserve())
        return ENOMEM;
    settings = chosen;
    for (size_t i = 0; i < sizeof CRASH_SIGNALS / sizeof *CRASH_SIGNALS; i++)
        catch_signal(CRASH_SIGNALS[i]);
    if (settings->sigterm)
        catch_signal(SIGTERM);
    return 0;
}
