/* A minidump's segments: the pieces of memory that it holds, laid over any copy of /proc/PID/maps.
 */
#pragma once

#include "dump/minidump_streams.h"

MUST_USE bool minidump_read_memory(const Minidump *file, Error *error);
