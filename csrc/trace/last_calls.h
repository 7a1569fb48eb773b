/* Turns the rings in a dump into a trace, with one span for each call, in the order of the calls.
 */
#pragma once

#include "trace/rings.h"

/* Every thread's, the crashed one first. */
MUST_USE bool trace_all_rings(const Rings *rings, Trace *trace, Progress *progress, Error *error);
/* At most `limit` calls of one thread's ring, and the open calls above them. */
MUST_USE bool trace_one_ring(const Rings *rings, const RingThread *thread, uint32_t limit,
                             Trace *trace, Error *error);
