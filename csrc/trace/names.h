/* Names the functions and call sites of a trace. */
#pragma once

#include "find/session.h"
#include "trace/trace.h"

/* `dump` is NULL for a trace file. The names last as long as the session's binaries. */
MUST_USE bool trace_name(Trace *trace, Session *session, Dump *dump, Progress *progress,
                         Error *error);
