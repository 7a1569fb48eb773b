/* A minidump's modules. It has no ELF headers, only each one's place, name and build ID. */
#pragma once

#include "dump/minidump_streams.h"

MUST_USE bool minidump_read_modules(const Minidump *file, Error *error);
