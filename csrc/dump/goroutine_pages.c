#include "dump/goroutine_pages.h"

enum {
    WORDS = DUMP_PAGE / 8,
    HEAP_ALIGNMENT = 4 << 20, /* Go maps its heap in such steps, and starts it with goroutines */
    TRIES_MAX = 4096,
    SELF_WORD = 9, /* g.sched.g points to its own g */
    STACK_LEAST = 2048,
    FRAME_MAX = 1 << 16,
};

static bool may_start_heap(const Segment *segment)
{
    return (segment->flags & PF_W) && segment->start % HEAP_ALIGNMENT == 0 &&
           segment->stored >= HEAP_ALIGNMENT / 2;
}

bool may_have_go_heap(const Dump *dump)
{
    VEC_EACH (segment, &dump->segments) {
        if (dump->arch->word == 8 && may_start_heap(segment))
            return true;
    }
    return false;
}

static uint64_t word_at(const uint8_t *page, size_t index)
{
    uint64_t word;
    memcpy(&word, page + 8 * index, sizeof word);
    return word;
}

/* A g starts with the bounds of its stack, whose size is a power of two. */
static bool has_stack_bounds(const uint8_t *page, size_t index)
{
    uint64_t low = word_at(page, index), size = word_at(page, index + 1) - low;
    return low && low % STACK_LEAST == 0 && size >= STACK_LEAST && !(size & (size - 1));
}

/* Both a g's pointer to itself and a saved frame pointer point close to where they lie. */
static bool points_nearby(uint64_t word, uint64_t address)
{
    return !((word - (address - 8 * (uint64_t)SELF_WORD)) / FRAME_MAX);
}

static bool is_sign(GoroutinePages *pages, const uint8_t *page, uint64_t start, size_t index)
{
    uint64_t word = word_at(page, index), address = start + 8 * index;
    if (word == address - 8 * (uint64_t)SELF_WORD)
        return pages->has_goroutine |=
               index >= SELF_WORD && has_stack_bounds(page, index - SELF_WORD);
    /* A frame pointer is followed by a return address, which is far from the heap. */
    uint64_t next = index + 1 < WORDS ? word_at(page, index + 1) : 0;
    if (!pages->has_goroutine || word <= address || !points_nearby(word, address) ||
        next < DUMP_PAGE || (next ^ word) >> 32 == 0)
        return false;
    const Segment *code = dump_segment_at(pages->dump, next);
    return !code || !(code->flags & PF_W); /* gcore leaves code out */
}

bool is_goroutine_page(void *context, uint64_t offset, const uint8_t *page)
{
    GoroutinePages *pages = context;
    const Dump *dump = pages->dump;
    if (!pages->has_goroutine && pages->tries >= TRIES_MAX)
        return false;
    /* Cores store their segments in the order of their addresses. */
    const Segment *segment = &dump->segments.items[pages->segment];
    while (segment < VEC_LAST(&dump->segments) &&
           (!segment->stored || offset >= segment->offset + segment->stored))
        segment = &dump->segments.items[++pages->segment];
    uint64_t skip = offset - segment->offset;
    if (skip >= segment->stored || skip % 8 || !(segment->flags & PF_W) ||
        (!pages->has_goroutine && (!may_start_heap(segment) || skip >= HEAP_ALIGNMENT)))
        return false;
    pages->tries++;
    uint64_t start = segment->start + skip;
    for (size_t i = 0; i < WORDS; i++) {
        if (points_nearby(word_at(page, i), start + 8 * i) && is_sign(pages, page, start, i))
            return true;
    }
    return false;
}
