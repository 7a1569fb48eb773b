/* For formats full of offsets, where most of libFuzzer's own changes would shift everything. */
#include "harness.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

enum { WORD = 8, HEADERS = 4096 };

/* Zeros are mostly padding. */
static uint8_t *pick_word(uint8_t *data, size_t size, uint64_t *state)
{
    size_t reach = (next_random(state) % 4 ? size : min_u64(size, HEADERS)) - WORD + 1;
    uint8_t *word = data;
    for (int tries = 0; tries < 8; tries++) {
        word = data + next_random(state) % reach / 4 * 4;
        if (memcmp(word, &(uint64_t){0}, WORD) != 0)
            break;
    }
    return word;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    static const uint64_t edges[] = {0, 1, INT32_MAX, UINT32_MAX, INT64_MAX, 1ULL << 63, -8, -1};
    uint64_t state = seed;
    if (size < WORD || next_random(&state) % 16 == 0)
        return LLVMFuzzerMutate(data, size, max_size);
    for (int edits = 1 << next_random(&state) % 5; edits--;) {
        uint8_t *word = pick_word(data, size, &state);
        size_t width = next_random(&state) % 2 ? WORD : 4;
        switch (next_random(&state) % 4) {
        case 0:
            memmove(word, pick_word(data, size, &state), width);
            break;
        case 1:
            memcpy(word, &edges[next_random(&state) % COUNT_OF(edges)], width);
            break;
        default:
            LLVMFuzzerMutate(word, width, width);
        }
    }
    return size;
}
