/* Whether a stored file still has the code of a shipped one. Nothing else would show a changed
 * byte, because code has no checksum. */
#pragma once

#include "base/error.h"

/* Compares the instructions and unwind tables, which patchelf and strip leave as they are. */
MUST_USE bool code_compare(const char *one, const char *other, bool *is_same, Error *error);
