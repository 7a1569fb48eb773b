/* A program's own crash handler, such as glog's, usually ends by setting the signal back to its
 * default and raising it again. That would leave no dump. So `sigaction` and `signal` are wrapped:
 * when another handler gives a signal up, it comes to this one. */
#pragma once

#include <signal.h>

/* libc's. */
int resets_sigaction(int signal, const struct sigaction *action, struct sigaction *old);
/* `heir` must last. */
void resets_inherit(int signal, const struct sigaction *heir);
/* The thread that last gave `signal` up, or 0. Asking forgets it. */
int resets_take_thread(int signal);
