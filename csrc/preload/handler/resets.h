/* A program's own crash handler, such as glog's, usually ends by setting the signal back to its
 * default and raising it again. That would leave no dump. So `sigaction` and `signal` are wrapped:
 * a signal that is reset comes to this handler, which stands for the default. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* libc's. */
int resets_sigaction(int signal, const struct sigaction *action, struct sigaction *old);
/* `heir` must last. */
void resets_inherit(int signal, const struct sigaction *heir);
/* Gives the signals that this handler stands for their real default again. */
void resets_step_aside(void);
/* Until this is called, a program that sets a handler is told that there was none. One that has
 * installed this handler itself expects to find it. */
void resets_reveal(void);
/* Whether `signal` is the last one that was reset, by a program with no handler for it. A wrapper
 * such as `timeout` does that just before it raises the signal that its child died of. */
bool resets_is_relayed(int signal);
/* The thread that last gave `signal` up, or 0. Asking forgets it. */
int resets_take_thread(int signal);
