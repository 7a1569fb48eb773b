/* Reads calls from whichever kind of input holds them. */
#pragma once

#include "trace/trace.h"

/* `dump` comes from dump_open_bytes, or is a live process. It must outlive the trace. */
MUST_USE bool trace_read(Dump *dump, Trace *trace, Progress *progress, Error *error);
