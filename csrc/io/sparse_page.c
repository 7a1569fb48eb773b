/* The packed form is a word with a bit for each line that is not zero, and then those lines. */
#include "io/sparse_page.h"

#include <string.h>

enum { LINES = 64, LINE = SPARSE_PAGE / LINES };

size_t sparse_page_pack(const uint8_t *page, uint8_t *packed)
{
    uint64_t present = 0;
    size_t size = sizeof present;
    for (size_t i = 0; i < LINES; i++) {
        uint64_t words[LINE / 8];
        memcpy(words, page + i * LINE, LINE);
        if (words[0] | words[1] | words[2] | words[3] | words[4] | words[5] | words[6] | words[7]) {
            present |= (uint64_t)1 << i;
            memcpy(packed + size, page + i * LINE, LINE);
            size += LINE;
        }
    }
    memcpy(packed, &present, sizeof present);
    return size;
}

void sparse_page_unpack(const uint8_t *packed, uint8_t *page)
{
    uint64_t present;
    memcpy(&present, packed, sizeof present);
    memset(page, 0, SPARSE_PAGE);
    for (packed += sizeof present; present; present &= present - 1, packed += LINE)
        memcpy(page + (size_t)__builtin_ctzll(present) * LINE, packed, LINE);
}
