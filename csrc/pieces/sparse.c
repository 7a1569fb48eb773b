#include "pieces/sparse.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

static SparseSection *_Atomic sections;
static pthread_mutex_t sections_lock = PTHREAD_MUTEX_INITIALIZER;

SparseSection *sparse_section_create(size_t size)
{
    AUTO_FREE SparseSection *section = allocated(calloc(1, sizeof *section));
    if (!section)
        return NULL;
    section->size = size;
    section->bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (section->bytes == MAP_FAILED)
        return allocated(NULL);
    int before = errno;
    madvise(section->bytes, size, MADV_NOHUGEPAGE); /* or each unit's root would take 2 MB */
    errno = before;
    pthread_mutex_lock(&sections_lock);
    section->next = sections;
    sections = section;
    pthread_mutex_unlock(&sections_lock);
    return TAKE(section);
}

void sparse_section_destroy(SparseSection *section)
{
    pthread_mutex_lock(&sections_lock);
    for (SparseSection *each = sections; each; each = each->next)
        each->next = each->next == section ? section->next : each->next;
    if (sections == section)
        sections = section->next;
    pthread_mutex_unlock(&sections_lock);
    munmap(section->bytes, section->size);
    VEC_FREE(&section->blocks);
    free(section);
}

static SparseSection *section_at(const void *address)
{
    if (!sections)
        return NULL;
    pthread_mutex_lock(&sections_lock);
    SparseSection *section = sections;
    while (section && (uintptr_t)address - (uintptr_t)section->bytes >= section->size)
        section = section->next;
    pthread_mutex_unlock(&sections_lock);
    return section;
}

bool is_sparse(const void *address)
{
    return section_at(address) != NULL;
}

Range sparse_block_extent(const SparseSection *section, size_t block)
{
    const SparseBlock *blocks = section->blocks.items;
    return (Range){blocks[block].start,
                   block + 1 < section->blocks.count ? blocks[block + 1].start : section->size};
}

static size_t block_at(const SparseSection *section, uint64_t offset)
{
    return (size_t)(VEC_FLOOR(&section->blocks, offset) - section->blocks.items);
}

static void fill(SparseSection *section, size_t block)
{
    if (section->blocks.items[block].is_filled)
        return;
    Range extent = sparse_block_extent(section, block);
    section->blocks.items[block].is_filled = true;
    section->filled_size += extent.end - extent.start;
    section->fill(section, block);
}

void sparse_need(const void *start, uint64_t size)
{
    SparseSection *section = section_at(start);
    if (!section || !size)
        return;
    uint64_t offset = (uint64_t)((const uint8_t *)start - section->bytes);
    size_t first = block_at(section, offset);
    size_t end = block_at(section, offset + min_u64(size, section->size) - 1) + 1;
    while (first < end && section->blocks.items[first].is_filled)
        first++;
    if (end - first > 1 && section->announce)
        section->announce(section, first, end);
    while (first < end)
        fill(section, first++);
}

void sparse_need_next(const Reader *reader, uint64_t size)
{
    if (reader->bytes && reader_left(reader))
        sparse_need(reader->bytes + reader->position, size);
}

const char *sparse_need_string(const char *text)
{
    SparseSection *section = section_at(text);
    if (!section)
        return text;
    for (uint64_t at = (uint64_t)((const uint8_t *)text - section->bytes); at < section->size;) {
        size_t block = block_at(section, at);
        fill(section, block);
        uint64_t end = sparse_block_extent(section, block).end;
        if (memchr(section->bytes + at, 0, end - at))
            return text;
        at = end;
    }
    return NULL;
}
