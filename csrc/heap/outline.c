#include "heap/outline.h"

#include <sys/mman.h>

#include "base/huge_pages.h"

/* Position 0 stands for no block, and a page before the first segment keeps it so. */
static const uint64_t FIRST_POSITION = DUMP_PAGE, POSITION_MAX = (uint64_t)1 << 42;

/* Read-only memory may hold the only pointer to a block, but code and untouched files do not. */
static bool may_hold_pointers(const Dump *dump, const Segment *segment)
{
    bool is_live = !dump->expected_size;
    return (segment->flags & PF_W) ||
           !((segment->flags & PF_X) || (is_live && dump_mapping_at(dump, segment->start)));
}

static bool list_areas(Outline *outline, const Dump *dump, uint64_t file_size)
{
    uint64_t end = 0, position = FIRST_POSITION;
    bool follows_constants = false, ok = true;
    VEC_EACH (segment, &dump->segments) {
        bool writable = segment->flags & PF_W;
        uint64_t size = segment->stored - segment->stored % DUMP_PAGE;
        bool is_whole = segment->start % DUMP_PAGE == 0 && segment->start >= end &&
                        segment->offset + size <= file_size &&
                        position + size <= min_u64(file_size, POSITION_MAX) + FIRST_POSITION;
        if (!is_whole || !may_hold_pointers(dump, segment))
            size = 0;
        outline->lacks_memory |= writable && !is_whole;
        if (segment->start < end)
            continue;
        /* gcore leaves out unchanged parts of files, where a non-PIE program has its vtables. */
        ok &= VEC_PUSH(&outline->areas,
                       (Area){end, segment->start - end, position,
                              .may_hold_vtables = follows_constants && segment->start >> 32 == 0});
        bool may_hold_vtables =
            writable ? dump_mapping_at(dump, segment->start) != NULL : segment->flags != 0;
        ok &= VEC_PUSH(&outline->areas, (Area){segment->start, size, position,
                                               size ? segment : NULL, writable, may_hold_vtables});
        position += size;
        end = segment->end;
        ok &= VEC_PUSH(&outline->areas, (Area){segment->start + size, end - segment->start - size,
                                               position, .may_hold_vtables = may_hold_vtables});
        follows_constants = !writable;
        if (!outline->used.start)
            outline->used.start = segment->start;
        if (writable)
            outline->used.end = end;
    }
    outline->used.end = max_u64(outline->used.end, outline->used.start);
    outline->granules = position >> outline->granule_shift;
    return ok && VEC_PUSH(&outline->areas, (Area){end, -end, position});
}

bool outline_init(Outline *outline, const Dump *dump, uint64_t file_size)
{
    *outline = (Outline){.granule_shift = dump->arch->word == 8 ? 4 : 3};
    if (!list_areas(outline, dump, file_size))
        return false;
    /* Of the areas that start at one address, only the last has a size. */
    size_t kept = 0;
    VEC_EACH (area, &outline->areas) {
        if (area->size || area == VEC_LAST(&outline->areas))
            outline->areas.items[kept++] = *area;
    }
    outline->areas.count = kept;
    for (size_t i = 0; i < AREA_SLOTS; i++)
        outline->recent_areas[i] = outline->areas.items;
    outline->far_size = outline->granules >> 32 ? 3 : 2;
    /* Only the pages that are written take memory, and those for empty stacks never are. */
    size_t lines = outline->granules / LINE_GRANULES + 1;
    size_t size =
        lines * sizeof(Line) + (outline->granules / GROUP_GRANULES + 1) * sizeof(uint64_t);
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (!(outline->lines = allocated(memory == MAP_FAILED ? NULL : memory)))
        return false;
    outline->mapped_size = size;
    outline->owners = (uint64_t *)(outline->lines + lines);
    return true;
}

void outline_free(Outline *outline)
{
    if (outline->lines)
        munmap(TAKE(outline->lines), outline->mapped_size);
    if (outline->targets.items)
        munmap(TAKE(outline->targets.items), 2 * outline->targets.capacity);
    VEC_FREE(&outline->areas);
    VEC_FREE(&outline->block_vtables);
    VEC_FREE(&outline->vtables);
}

bool outline_reserve(Outline *outline, size_t pointers)
{
    enum { LEAST = 1 << 16 };
    __typeof__(outline->targets) *targets = &outline->targets;
    /* Each is written and read as a whole word. */
    size_t needed = targets->count + pointers * outline->far_size + sizeof(uint64_t);
    if (needed <= targets->capacity)
        return true;
    if (needed > UINT32_MAX) {
        attempt_fail(ERROR_DAMAGED, "it has over two billion pointers, the limit; use --address");
        return false;
    }
    size_t capacity = max_u64(targets->capacity, LEAST);
    while (capacity < needed)
        capacity *= 2;
    void *memory =
        targets->items
            ? mremap(targets->items, 2 * targets->capacity, 2 * capacity, MREMAP_MAYMOVE)
            : mmap(NULL, 2 * capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!allocated(memory == MAP_FAILED ? NULL : memory))
        return false;
    if (capacity > HUGE_PAGE)
        madvise(memory, 2 * capacity, MADV_HUGEPAGE);
    targets->items = memory;
    targets->capacity = capacity;
    return true;
}

/* Following pointers jumps all over the lines, and with small pages most of that is TLB misses. */
void outline_expect_dense(Outline *outline, Range granules)
{
    char *start = (char *)line_of(outline, granules.start);
    char *end = (char *)line_of(outline, granules.end);
    start -= (uintptr_t)start % DUMP_PAGE;
    if (end - start >= 2 * (ptrdiff_t)HUGE_PAGE)
        madvise(start, (size_t)(end - start), MADV_HUGEPAGE);
}

uint64_t outline_address(const Outline *outline, uint64_t granule)
{
    uint64_t position = granule << outline->granule_shift;
    size_t low = 0, high = outline->areas.count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(outline->areas.items[middle].position <= position ? &low : &high) = middle;
    }
    return outline->areas.items[low].start + position - outline->areas.items[low].position;
}
