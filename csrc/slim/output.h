/* Describes a Dump to the writer of slim cores, and compresses what that writes. */
#pragma once

#include "slim/memory.h"

typedef struct {
    bool with_environment;
    bool plain; /* not compressed */
} SlimOptions;

MUST_USE bool slim_output(Dump *dump, const SlimMemory *memory, const Text *slim_note,
                          const SlimOptions *options, int fd, Error *error);
