/* What the addresses in a list of frames are, as far as its text shows. */
#pragma once

#include "log/trace.h"

/* So many frames of a signal handler may come before the interrupted one. */
enum { HANDLER_FRAMES_MAX = 12 };
/* Of glibc's return from a signal handler. */
enum { TRAMPOLINE_ALIGNMENT = 16 };

/* Sets the kinds of the frames. It may be called again once there are more. */
void settle_listed_frames(LogTrace *trace);
/* Whether it is libc or the vDSO, where a signal handler returns to. */
bool may_hold_trampoline(const char *path);
bool is_trampoline_name(const char *name);
/* Whether this frame looks like the return from a signal handler, without its file at hand. */
bool may_be_trampoline(const LogTrace *trace, const LogFrame *frame);
/* The first such frame near the top, or NULL. */
LogFrame *find_trampoline(const LogTrace *trace);
/* Whether a signal handler printed the list, and it is not known yet where its own frames end. */
bool lacks_trampoline(const LogTrace *trace);
/* They end with `trampoline` or, if that is NULL, with the last that is named like a handler. */
void mark_handler_frames(LogTrace *trace, LogFrame *trampoline);
bool lacks_interrupted_frame(const LogTrace *trace);
/* Whether the layout is one in which some programs subtract 1 from addresses and others do not. */
bool is_decrement_unsure(const LogTrace *trace);
/* Takes the addresses as return addresses minus 1, or as they stand. */
void assume_decrement(LogTrace *trace, bool is_decremented);
/* Whether the addresses are offsets in different modules that the list does not name. */
bool has_mixed_offsets(const LogTrace *trace);
