/* One crash may be in a log several times, from different writers. */
#pragma once

#include "log/trace.h"

/* How many bytes apart two accounts may be. */
enum { SAME_CRASH_REACH = 64 << 10 };

/* What the system or a debugger adds to the words of the process itself. */
bool is_from_outside(const LogTrace *trace);
/* A sanitizer or libFuzzer that has caught an abort, and has no finding of its own. */
bool is_caught_abort(const LogTrace *trace);
/* glog, our handler, the kernel and systemd may each log the same crash. */
bool is_same_crash(const LogTrace *a, const LogTrace *b);
/* Whether `a` is the better account of the crash that both tell of. */
bool tells_more(const LogTrace *a, const LogTrace *b);
/* Adds to one account of a crash what only another has. */
void complete_from(LogTrace *trace, const LogTrace *other);
