/* Reads the trace file of a run. */
#pragma once

#include "layout/trace_file.h"
#include "trace/trace.h"

/* The start of a new file, which is padded to TRACE_HEADER_BYTES. */
TraceHeader trace_new_header(void);

/* `bytes` is aligned as by malloc, is at most TRACE_MAX_BYTES long and must outlive the trace.
 * Damaged records are left out, with a warning. */
MUST_USE bool trace_parse(const uint8_t *bytes, size_t size, Trace *trace, Progress *progress,
                          Error *error);
