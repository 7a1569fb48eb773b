/* A build's Go functions, from the table in its code file. That is used even where there is DWARF,
 * so a stripped program gives the same frames as its twin. */
#pragma once

#include "find/binary.h"

/* NULL unless the code at `offset` is in the table. */
const Location *go_location_at(Binary *binary, uint64_t offset);
