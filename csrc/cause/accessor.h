/* What a method such as what() returns, worked out from its instructions. Only loads, simple
 * arithmetic, branches and calls are followed, and only the method's own stack may be written. */
#pragma once

#include "process/process.h"

/* False if the method does anything else, or needs code or memory that is not at hand. */
bool accessor_result(Process *process, uint64_t method, uint64_t object, uint64_t *result);
