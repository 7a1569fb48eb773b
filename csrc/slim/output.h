/* Describes a Dump to the writer of slim cores, and compresses what that writes. */
#pragma once

#include "slim/memory.h"

MUST_USE bool slim_output(Dump *dump, const SlimMemory *memory, const Text *slim_note,
                          bool with_environment, int fd, Error *error);
