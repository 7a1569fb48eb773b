/* Memory for the threads' signal stacks. They lie side by side in a few large mappings, because a
 * mapping for each would halve the number of threads that vm.max_map_count allows. */
#pragma once

#include "preload/handler/system.h"

/* Other handlers that ask for an alternate stack get this one too, so it is not small. */
enum { SIGNAL_STACK_SIZE = 128 << 10 };

/* A stack's lowest address. NULL if the process has no memory to spare. */
char *stack_pool_take(void);
void stack_pool_give_back(char *stack);
/* Calls `visit` with each of the pool's mappings. */
void stack_pool_each(SpaceVisitor *visit, void *context);
