/* gdbext.ini. docs/fingerprints.md describes it. */
#pragma once

#include "fingerprint/roles.h"

/* The rules in the file at `path`, else in that of GDBEXT_CONFIG, else in the nearest gdbext.ini.
 * Call noise_free whatever this returns. */
MUST_USE bool load_noise(const char *path, Noise *noise, Arena *arena, Error *error);
