/* A page without its runs of zeros. A goroutine's stack takes 2 KiB or more, and uses a tenth. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { SPARSE_PAGE = 4096, SPARSE_PAGE_PACKED_MAX = SPARSE_PAGE + 8 };

/* Returns the size of the result, which is a multiple of 8. */
size_t sparse_page_pack(const uint8_t *page, uint8_t *packed);
void sparse_page_unpack(const uint8_t *packed, uint8_t *page);
