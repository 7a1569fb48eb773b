/* Signals that were sent: by the thread itself, by another, or from outside. */
#pragma once

#include "model/analysis.h"

/* A handler that takes no siginfo leaves no record of who sent its signal. */
enum { SENDER_UNKNOWN = -1 };

typedef enum { RAISES, DOES_NOT_RAISE, MAY_RAISE } Raising;

/* By kill, tgkill or sigqueue: only then does its siginfo hold a pid. */
bool is_sent_by_process(const Signal *signal);
/* Whether the crashed thread was sending itself `signal` in that physical frame. */
Raising judge_raising(Analysis *analysis, size_t frame, const Registers *registers, int signal);
/* Whether one of these functions is among the runtime's frames from that physical frame on. */
bool is_within(const Frames *frames, size_t physical, const char *functions);
void explain_kill(Analysis *analysis);
