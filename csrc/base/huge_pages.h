/* Large buffers. Faulting them in as small pages can take a third of the time of filling them. */
#pragma once

#include <stddef.h>

enum { HUGE_PAGE = 2 << 20 };

/* Like malloc, but backed by huge pages where the system has them. */
void *allocate_huge(size_t size);
