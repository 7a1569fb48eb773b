/* The files that a debug file refers to: dwz's shared file, and split units. */
#pragma once

#include "symbols/session.h"

/* Sets binary->shared, or notes the lack of it. */
void find_shared_file(Binary *binary, Progress *progress);
/* Links the split units that these offsets lie in, or notes the lack of them. */
void find_split_units(Binary *binary, const uint64_t *offsets, size_t count, Progress *progress);
