/* Makes a build's pieces from its files, and judges those that a store has. */
#pragma once

#include "base/error.h"

/* `code` and `dwz` are empty if there are none. */
MUST_USE bool pieces_export(const char *debug, const char *code, const char *dwz,
                            const char *output, Error *error);

/* Whether a file of this version holds the pieces of that build, all of them sound. */
bool pieces_are_sound(const char *path, const char *build_id);
