/* Which blocks the process can still get at. Any aligned word that points into a block counts, so
 * a leaked block may be missed, but one that an ordinary pointer leads to is never called leaked.
 */
#pragma once

#include "heap/scan.h"

/* Sets `reached` for the blocks that registers and memory outside of blocks lead to. */
MUST_USE bool mark_reachable(Scan *scan, const GlibcHeap *heap, Error *error);
