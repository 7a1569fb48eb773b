/* Before 3.11 a code object has only a bare name. The qualified one is in the function made from
 * it, or among the constants of the code around it. */
#pragma once

#include "languages/cpython/objects.h"

/* Returns `bare` if nothing that `globals` leads to names the code. */
const char *qualified_name(Heap *heap, Object code, const char *bare, Object globals);
