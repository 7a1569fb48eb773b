#include "heap/census.h"

#include "base/text.h"
#include "heap/free_lists.h"
#include "heap/reach.h"

enum { GROUP_SLOTS = 4096 };

static bool find_granule(Outline *outline, uint64_t address, uint64_t *granule)
{
    const Area *area = area_at(outline, address);
    *granule = granule_in(outline, area, address);
    return area->may_hold_blocks;
}

static uint64_t usable_size(const Outline *outline, uint64_t block, uint64_t end)
{
    return (2 * (end - block) - 1) << (outline->granule_shift - 1);
}

static bool read_member(void *context, Extent *extent)
{
    Scan *scan = context;
    Outline *outline = &scan->outline;
    uint64_t block;
    if (!find_granule(outline, extent->address, &block))
        return false;
    const Run *run = VEC_FLOOR(&scan->runs, block);
    if (!run || block >= run->end || !(line_of(outline, block)->starts & bit_of(block)))
        return false;
    extent->size = usable_size(outline, block, outline_block_end(outline, block));
    extent->first_word = scan_first_word(scan, block, extent->address);
    return true;
}

static void mark_free(void *context, uint64_t address)
{
    Outline *outline = &((Scan *)context)->outline;
    uint64_t block;
    if (find_granule(outline, address, &block))
        line_of(outline, block)->free |= bit_of(block);
}

typedef struct {
    Census *census;
    const Outline *outline;
    /* For each vtable, a number that those of one class share; 0 if it has none. */
    uint32_t *class_numbers;
    Strings class_names;
    Map group_numbers; /* from 1 */
    struct {
        uint64_t key;
        size_t number;
    } recent[GROUP_SLOTS];
} Tally;

static void tally_free(Tally **tally)
{
    if (!*tally)
        return;
    free((*tally)->class_numbers);
    VEC_FREE(&(*tally)->class_names);
    map_free(&(*tally)->group_numbers);
    free(*tally);
}

/* Each library may have its own copy of a class's vtable. */
static bool name_classes(Tally *tally, Classes *classes)
{
    const Addresses *vtables = &tally->outline->vtables;
    CLEANUP(map_free) Map numbers = {0};
    tally->class_numbers = allocated(calloc(vtables->count + 1, sizeof *tally->class_numbers));
    if (!tally->class_numbers || !VEC_PUSH(&tally->class_names, NULL))
        return false;
    for (size_t i = 0; i < vtables->count; i++) {
        const char *name = class_of(classes, vtables->items[i]);
        uint64_t key = hash_string(0, name);
        if (name && !map_get(&numbers, key) &&
            (!map_put(&numbers, key, (void *)tally->class_names.count) ||
             !VEC_PUSH(&tally->class_names, name)))
            return false;
        tally->class_numbers[i] = name ? (uint32_t)(uintptr_t)map_get(&numbers, key) : 0;
    }
    return true;
}

static BlockGroup *group_for(Tally *tally, uint32_t class, uint64_t size)
{
    BlockGroups *groups = &tally->census->groups;
    uint64_t key = size << 16 | class;
    __typeof__(*tally->recent) *recent = &tally->recent[(size / 8 + class * 67UL) % GROUP_SLOTS];
    if (recent->key != key) {
        size_t number = (size_t)map_get(&tally->group_numbers, key);
        if (!number && (!VEC_PUSH(groups, (BlockGroup){tally->class_names.items[class], size}) ||
                        !map_put(&tally->group_numbers, key, (void *)(number = groups->count))))
            return NULL;
        recent->key = key;
        recent->number = number;
    }
    return &groups->items[recent->number - 1];
}

static void add(Amount *amount, uint64_t blocks, uint64_t size)
{
    amount->blocks += blocks;
    amount->bytes += blocks * size;
}

static bool count_run(Tally *tally, const Run *run, const uint16_t **vtable)
{
    const Outline *outline = tally->outline;
    Census *census = tally->census;
    for (uint64_t block = run->start, end; block < run->end; block = end) {
        const Line *line = line_of(outline, block);
        uint32_t bit = bit_of(block);
        end = outline_block_end(outline, block);
        uint64_t size = run->mapped_size ?: usable_size(outline, block, end);
        uint32_t class = line->has_vtable & bit ? tally->class_numbers[*(*vtable)++] : 0;
        if (line->free & bit) {
            add(&census->freed, 1, size);
            continue;
        }
        BlockGroup *group = group_for(tally, class, size);
        if (!group)
            return false;
        bool is_unreferenced = census->knows_references && !(line->reached & bit);
        if (!group->blocks || (is_unreferenced && !group->unreferenced))
            group->example = outline_address(outline, block);
        group->blocks++;
        group->unreferenced += is_unreferenced;
        add(&census->mapped, run->mapped_size != 0, size);
    }
    return true;
}

static int by_bytes(const void *a, const void *b)
{
    const BlockGroup *first = a, *second = b;
    uint64_t bytes = first->blocks * first->size, other = second->blocks * second->size;
    if (bytes != other)
        return bytes > other ? -1 : 1;
    return first->size != second->size ? (first->size > second->size ? -1 : 1)
                                       : strcmp(first->class ?: "", second->class ?: "");
}

static bool count_blocks(Census *census, const Scan *scan, Classes *classes)
{
    CLEANUP(tally_free) Tally *tally = allocated(calloc(1, sizeof *tally));
    if (!tally)
        return false;
    tally->census = census;
    tally->outline = &scan->outline;
    if (!name_classes(tally, classes))
        return false;
    const uint16_t *vtable = scan->outline.block_vtables.items;
    VEC_EACH (run, &scan->runs) {
        if (!count_run(tally, run, &vtable))
            return false;
    }
    VEC_EACH (group, &census->groups) {
        add(&census->in_use, group->blocks, group->size);
        add(&census->unreferenced, group->unreferenced, group->size);
    }
    if (census->groups.count)
        qsort(census->groups.items, census->groups.count, sizeof(BlockGroup), by_bytes);
    return true;
}

static int by_address(const void *a, const void *b)
{
    uint64_t first = ((const HeapBlock *)a)->extent.address;
    uint64_t second = ((const HeapBlock *)b)->extent.address;
    return (first > second) - (first < second);
}

static void judge_breaks(Census *census, const GlibcHeap *heap, const Scan *scan)
{
    VEC_EACH (each, &scan->breaks) {
        const Region *region = region_at(heap, each->trail.chunk.address);
        if (region)
            VEC_ADD(&census->damage,
                    each->damage == DAMAGE_HEADER
                        ? judge_header_damage(heap, region, &each->trail, &(uint64_t){0})
                        : bin_link_damage(heap, region, &each->trail.previous));
    }
    census->more_damage = scan->more_breaks;
    if (census->damage.count)
        qsort(census->damage.items, census->damage.count, sizeof(HeapBlock), by_address);
}

bool take_census(Census *census, GlibcHeap *heap, Scan *scan, Classes *classes, Error *error)
{
    *census = (Census){0};
    if (!scan_finish(scan, heap, error))
        return false;
    if (attempt_failed()) /* the outline may lack the end of a run */
        return fail_memory(error);
    census->may_miss_freed = !walk_free_lists(
        heap, &(ListWalk){read_member, mark_free, scan, .damage = &census->damage});
    census->may_miss_classes = scan->lacks_vtables;
    census->unused = scan->unused;
    census->unwalked = scan->unwalked + heap->unlocated;
    census->knows_references = !scan->outline.lacks_memory;
    judge_breaks(census, heap, scan);
    return (!census->knows_references || mark_reachable(scan, heap, error)) &&
           (count_blocks(census, scan, classes) || fail_memory(error));
}

void census_free(Census *census)
{
    VEC_FREE(&census->groups);
    VEC_FREE(&census->damage);
}
