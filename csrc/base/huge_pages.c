#include "base/huge_pages.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/attempt.h"

void *allocate_huge(size_t size)
{
    void *buffer;
    if (size < HUGE_PAGE)
        return allocated(malloc(size));
    if (posix_memalign(&buffer, HUGE_PAGE, size) != 0)
        return allocated(NULL);
    madvise(buffer, size - size % HUGE_PAGE, MADV_HUGEPAGE);
    return buffer;
}
