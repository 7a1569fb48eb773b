#include "heap/thread_caches.h"

enum {
    TLS_SEARCHED = 1 << 20,
    THREADS_SEARCHED = 8,
    LIBC_TLS_WORDS = 24, /* more than all of libc's thread-local variables take */
    ODD_LISTS_MAX = 2,   /* one that is being changed, and one that was overwritten */
};

static const struct {
    size_t lists, count_size;
} SHAPES[] = {{CACHE_SMALL_LISTS, 1}, {CACHE_SMALL_LISTS, 2}, {CACHE_LISTS_MAX, 2}};

/* All empty lists have the same count, and no other list has it. */
static size_t count_odd_lists(const GlibcHeap *heap, const ThreadCache *cache, size_t lists)
{
    size_t odd = 0, empty = lists;
    while (empty && cache->heads[empty - 1])
        empty--;
    uint16_t count_if_empty = cache->counts_down && empty ? cache->counts[empty - 1] : 0;
    for (size_t i = 0; i < lists; i++) {
        uint64_t head = cache->heads[i];
        odd += !head != (cache->counts[i] == count_if_empty) || (head && !region_at(heap, head));
    }
    return odd;
}

/* By its header; 0 if the address cannot be a block's. */
static uint64_t size_of_block(const GlibcHeap *heap, uint64_t address)
{
    size_t word = heap->layout->word;
    if (address % heap->layout->alignment || !region_at(heap, address))
        return 0;
    return (dump_peek_word(heap->process->dump, address - word) & ~(uint64_t)CHUNK_FLAGS) - word;
}

static bool add_cache(GlibcHeap *heap, uint64_t address, size_t odd_lists_max)
{
    Dump *dump = heap->process->dump;
    size_t word = heap->layout->word;
    uint64_t room = size_of_block(heap, address);
    for (size_t s = 0; s < COUNT_OF(SHAPES); s++) {
        uint8_t bytes[CACHE_LISTS_MAX * 10];
        size_t lists = SHAPES[s].lists, size = lists * (SHAPES[s].count_size + word);
        /* 2.43 rounds the size up twice, and malloc does not split off a small remainder. */
        if (room - size >= 32 + 4 * word || dump_peek(dump, address, bytes, size) != size)
            continue;
        ThreadCache cache = {address, .counts_down = lists > CACHE_SMALL_LISTS};
        Reader reader = reader_over(bytes, size);
        for (size_t i = 0; i < lists; i++)
            cache.counts[i] = (uint16_t)read_uint(&reader, SHAPES[s].count_size);
        for (size_t i = 0; i < lists; i++)
            cache.heads[i] = read_uint(&reader, word);
        return count_odd_lists(heap, &cache, lists) <= odd_lists_max &&
               VEC_PUSH(&heap->caches, cache);
    }
    return false;
}

static uint64_t tls_address(const Dump *dump, const Thread *thread, uint64_t distance)
{
    return dump->arch->tls_above_pointer ? thread->thread_pointer + distance
                                         : thread->thread_pointer - distance;
}

/* How far from the thread pointer libc's `thread_arena` lies, or 0. A thread that has no arena may
 * show one further off, on its stack, so the nearest counts. */
static uint64_t find_libc_tls(GlibcHeap *heap)
{
    Dump *dump = heap->process->dump;
    uint64_t nearest = TLS_SEARCHED, word = heap->layout->word;
    size_t searched = 0;
    VEC_EACH (thread, &dump->threads) {
        const Segment *segment = dump_segment_at(dump, thread->thread_pointer);
        if (!segment || (thread->tid != dump->pid && searched++ >= THREADS_SEARCHED))
            continue;
        for (uint64_t distance = word; distance < nearest; distance += word) {
            uint64_t at = tls_address(dump, thread, distance);
            if (at < segment->start || at >= segment->end)
                break;
            uint64_t value = dump_peek_word(dump, at);
            const uint64_t *arena = VEC_FLOOR(&heap->arenas, value);
            nearest = arena && *arena == value ? distance : nearest;
        }
    }
    return nearest < TLS_SEARCHED ? nearest : 0;
}

/* A thread has no cache before it first allocates, nor with an older glibc. But a block of about
 * the right size may be a cache that is damaged, or that of a later glibc. */
static bool add_cache_of(GlibcHeap *heap, const Thread *thread, uint64_t distance)
{
    Dump *dump = heap->process->dump;
    size_t word = heap->layout->word;
    uint8_t bytes[(2 * LIBC_TLS_WORDS + 1) * 8];
    uint64_t middle = tls_address(dump, thread, distance);
    const Segment *segment = dump_segment_at(dump, middle);
    if (!thread->thread_pointer || !segment)
        return false;
    uint64_t start = middle - min_u64(middle - segment->start, LIBC_TLS_WORDS * word);
    size_t size = dump_peek(dump, start, bytes, (2 * LIBC_TLS_WORDS + 1) * word);
    for (size_t at = 0; at + word <= size; at += word) {
        if (add_cache(heap, word_in(bytes + at, word), ODD_LISTS_MAX))
            return true;
    }
    for (size_t at = 0; at + word <= size; at += word) {
        uint64_t room = size_of_block(heap, word_in(bytes + at, word));
        if (room >= CACHE_SMALL_LISTS * word && room <= 4 * word * CACHE_SMALL_LISTS)
            return false;
    }
    return size != 0;
}

void find_thread_caches(GlibcHeap *heap)
{
    if (heap->caches_sought)
        return;
    heap->caches_sought = true;
    uint64_t distance = find_libc_tls(heap);
    heap->has_all_caches = distance != 0;
    if (distance) {
        VEC_EACH (thread, &heap->process->dump->threads)
            heap->has_all_caches &= add_cache_of(heap, thread, distance);
        return;
    }
    /* qemu's cores have no thread pointers. Up to 2.41, the thread that makes an arena has its
     * cache in the first block. */
    VEC_EACH (region, &heap->regions) {
        const uint64_t *arena = VEC_FLOOR(&heap->arenas, region->start);
        if (region->is_main || (arena && *arena > region->base))
            add_cache(heap, region->start + 2 * (uint64_t)region->word, 0);
    }
}
