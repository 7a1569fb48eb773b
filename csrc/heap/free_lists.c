#include "heap/free_lists.h"

#include "heap/thread_caches.h"

enum { DAMAGE_MAX = 1000 };

typedef struct {
    uint64_t head;   /* a block's address */
    uint64_t size;   /* of its blocks; 0 for a cache's list of large ones */
    uint64_t skip;   /* from where its links point to the block: a fastbin's point to the header */
    uint64_t length; /* 0 if it is not recorded */
    uint64_t owner;  /* the address of its cache or arena */
} FreeList;
typedef VEC(FreeList) FreeLists;

typedef struct {
    GlibcHeap *heap;
    const ListWalk *walk;
    int64_t budget;
} Follower;

typedef enum { LIST_ENDS, LIST_BREAKS, LIST_CIRCLES, LIST_UNCLEAR } Ending;

static uint64_t cached_size(const ArenaLayout *layout, size_t index)
{
    return (4 * (uint64_t)layout->word + index * layout->alignment) - layout->word;
}

static void gather_lists(GlibcHeap *heap, FreeLists *lists)
{
    const ArenaLayout *layout = heap->layout;
    uint64_t word = layout->word;
    find_thread_caches(heap);
    VEC_EACH (cache, &heap->caches) {
        for (size_t i = 0; i < CACHE_LISTS_MAX; i++) {
            if (cache->heads[i])
                VEC_ADD(lists, (FreeList){cache->heads[i],
                                          i < CACHE_SMALL_LISTS ? cached_size(layout, i) : 0,
                                          .length = cache->counts_down ? 0 : cache->counts[i],
                                          .owner = cache->address});
        }
    }
    VEC_EACH (arena, &heap->arenas) {
        uint64_t bins = *arena + layout->top - layout->fastbin_count * word;
        for (size_t i = 0; i < layout->fastbin_count; i++) {
            uint64_t head = dump_peek_word(heap->process->dump, bins + i * word);
            if (head)
                VEC_ADD(lists, (FreeList){head + 2 * word, (i + 2) * 2 * word - word, 2 * word,
                                          .owner = *arena});
        }
    }
}

static bool may_be_block(const GlibcHeap *heap, uint64_t address)
{
    return address % heap->layout->alignment == 0 && region_at(heap, address);
}

static bool read_member(const Follower *follower, const FreeList *list, Extent *member)
{
    const ListWalk *walk = follower->walk;
    const GlibcHeap *heap = follower->heap;
    return may_be_block(heap, member->address) && walk->read(walk->context, member) &&
           (list->size ? member->size == list->size
                       : member->size > cached_size(heap->layout, CACHE_SMALL_LISTS - 1));
}

/* No version number is at hand, but a link that only makes sense when unmangled is proof. */
static bool has_mangled_links(const Follower *follower, const FreeLists *lists)
{
    VEC_EACH (list, lists) {
        Extent head = {list->head};
        if (!read_member(follower, list, &head))
            continue;
        uint64_t link = mangle_link(head.address, head.first_word);
        if (!link || (read_member(follower, list, &(Extent){link + list->skip}) &&
                      !read_member(follower, list, &(Extent){head.first_word + list->skip})))
            return true;
    }
    /* Every list may be damaged. This function came with the same release. */
    const GlibcHeap *heap = follower->heap;
    return !heap->layout->fastbin_count ||
           (lists->count && process_symbol(heap->process, heap->libc, "sigabbrev_np"));
}

/* Visits at most `*count` members, if `visits`. Leaves their number there, and the last one. */
static Ending follow(Follower *follower, const FreeList *list, bool visits, uint64_t *count,
                     Extent *last)
{
    const ListWalk *walk = follower->walk;
    uint64_t limit = *count, landmark = 0;
    *count = 0;
    for (Extent member = {list->head}; *count < limit && follower->budget-- > 0;) {
        if (!read_member(follower, list, &member))
            break;
        *last = member;
        if (visits)
            walk->visit(walk->context, member.address);
        /* Brent's way to find a cycle: remember the member at each power of two. */
        ++*count;
        landmark = *count & (*count - 1) ? landmark : member.address;
        uint64_t link = follower->heap->links == LINKS_MANGLED
                            ? mangle_link(member.address, member.first_word)
                            : member.first_word;
        member.address = link + list->skip;
        if (!link)
            return LIST_ENDS;
        if (member.address == landmark)
            return LIST_CIRCLES;
        if (!may_be_block(follower->heap, member.address))
            return LIST_BREAKS;
    }
    return LIST_UNCLEAR;
}

/* A plain link is an ordinary pointer, so `freed->next = live` leads the list on into live blocks.
 * Unless such a list ends as it should, only its head is sure to be free. */
static bool walk_list(Follower *follower, const FreeList *list)
{
    bool is_mangled = follower->heap->links == LINKS_MANGLED;
    uint64_t count = UINT64_MAX;
    Extent last = {0};
    Ending ending = follow(follower, list, is_mangled, &count, &last);
    bool is_whole = ending == LIST_ENDS && (is_mangled || !list->length || count == list->length);
    bool is_sure = is_mangled || count == 1;
    if (!is_mangled)
        follow(follower, list, true, &(uint64_t){is_whole ? count : 1}, &(Extent){0});
    HeapBlocks *damage = follower->walk->damage;
    if (damage && damage->count < DAMAGE_MAX && is_sure &&
        (ending == LIST_BREAKS || ending == LIST_CIRCLES))
        VEC_ADD(damage, (HeapBlock){BLOCK_DAMAGED,
                                    {last.address, last.size},
                                    ending == LIST_BREAKS ? DAMAGE_LINK : DAMAGE_CYCLE,
                                    .is_unsure = region_is_busy(
                                        follower->heap, region_at(follower->heap, last.address))});
    /* malloc has handed out the block with the bad link again, and made that link the head. */
    if (damage && damage->count < DAMAGE_MAX &&
        (list->head % follower->heap->layout->alignment ||
         !dump_segment_at(follower->heap->process->dump, list->head)))
        VEC_ADD(damage, (HeapBlock){BLOCK_DAMAGED, {list->owner, list->size}, DAMAGE_LIST});
    return is_whole;
}

bool walk_free_lists(GlibcHeap *heap, const ListWalk *walk)
{
    AUTO_VEC FreeLists lists = {0};
    gather_lists(heap, &lists);
    /* Enough to go through every block a few times, as a cycle or a plain list takes. */
    Follower follower = {heap, walk};
    VEC_EACH (region, &heap->regions)
        follower.budget += (int64_t)((region->end - region->start) / region->word);
    if (heap->process->dump->expected_size) /* the regions of a damaged dump may be of any size */
        follower.budget = (int64_t)min_u64(
            (uint64_t)follower.budget, pages_size(heap->process->dump->pages) / heap->layout->word);
    if (heap->links == LINKS_UNKNOWN)
        heap->links = has_mangled_links(&follower, &lists) ? LINKS_MANGLED : LINKS_PLAIN;
    bool is_whole = heap->has_all_caches;
    VEC_EACH (list, &lists) {
        if (!walk->only_size || !list->size || list->size == walk->only_size)
            is_whole &= walk_list(&follower, list);
    }
    return is_whole;
}
