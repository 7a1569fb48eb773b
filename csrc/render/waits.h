/* What threads hold and wait for, in the few words of a heading. */
#pragma once

#include "base/text.h"
#include "model/report.h"

/* The part of a wait that threads must have in common to be shown together. A pool whose workers
 * each have a condition or a socket of their own stays one group. */
Wait wait_shape(const Wait *wait);
/* As in ", waiting for mutex config_lock, which thread 7 holds". The threads have equal shapes. */
void append_thread_state(Text *line, const Report *report, const ThreadReport *const *threads,
                         size_t count);
/* The name to show, or NULL. */
const char *shown_thread_name(const Report *report, const ThreadReport *thread);
