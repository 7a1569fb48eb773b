/* A minidump's threads, and the signal that one of them got. */
#pragma once

#include "dump/minidump_streams.h"

MUST_USE bool minidump_read_threads(const Minidump *file, Error *error);
