/* Copies a log, and adds functions, files and lines to its stack traces. */
#pragma once

#include "symbolize/addresses.h"
#include "symbolize/place.h"

/* If `space` names a file or a build, the input may be a list of its addresses instead. `*complete`
 * tells whether every frame outside the system's libraries now has a name. */
MUST_USE bool filter_log(Placer *placer, const AddressSpace *space, int input, int output,
                         bool *complete, Error *error);
