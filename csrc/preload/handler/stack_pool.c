#include "preload/handler/stack_pool.h"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "preload/handler/system.h"

enum {
    SLABS = 17, /* slab N holds the stacks from 2^N to just before 2^(N+1) */
    BITS = 32,
    KEPT_IN_MEMORY = 64,
    /* Of a limited address space, the stacks take this part at most. */
    SHARE = 256,
};

static _Atomic(char *) slabs[SLABS];
static _Atomic uint32_t taken[(1 << SLABS) / BITS];

static size_t slab_size(unsigned slab)
{
    return (size_t)SIGNAL_STACK_SIZE << slab;
}

static bool is_within_share(int resource, unsigned slab)
{
    struct rlimit limit;
    return !slab || (getrlimit(resource, &limit) == 0 &&
                     (uint64_t)SIGNAL_STACK_SIZE << (slab + 1) <= limit.rlim_cur / SHARE);
}

static char *map_slab(unsigned slab)
{
    size_t page = getauxval(AT_PAGESZ), size = slab_size(slab);
    if (!is_within_share(RLIMIT_AS, slab) || !is_within_share(RLIMIT_DATA, slab))
        return NULL;
    char *guard = system_map_unlocked(page + size), *first = NULL;
    if (!guard)
        return NULL;
    /* One huge page would be 16 stacks that are never used. */
    madvise(guard, page + size, MADV_NOHUGEPAGE);
    if (mprotect(guard + page, size, PROT_READ | PROT_WRITE) == 0 &&
        atomic_compare_exchange_strong(&slabs[slab], &first, guard + page))
        return guard + page;
    munmap(guard, page + size);
    return first;
}

static void release(unsigned number)
{
    taken[number / BITS] &= ~(UINT32_C(1) << number % BITS);
}

/* The lowest that is free, or 0. */
static unsigned claim(void)
{
    for (unsigned word = 0; word < sizeof taken / sizeof *taken; word++) {
        for (uint32_t vacant; (vacant = ~(taken[word] | !word));) {
            uint32_t bit = vacant & -vacant;
            if (!(atomic_fetch_or(&taken[word], bit) & bit))
                return word * BITS + __builtin_ctz(bit);
        }
    }
    return 0;
}

char *stack_pool_take(void)
{
    unsigned number = claim();
    if (!number)
        return NULL;
    unsigned slab = BITS - 1 - __builtin_clz(number);
    char *first = slabs[slab] ?: map_slab(slab);
    if (first)
        return first + (size_t)(number - (1u << slab)) * SIGNAL_STACK_SIZE;
    release(number);
    return NULL;
}

void stack_pool_give_back(char *stack)
{
    for (unsigned slab = 0; slab < SLABS; slab++) {
        uintptr_t offset = (uintptr_t)stack - (uintptr_t)slabs[slab];
        if (!slabs[slab] || offset >= slab_size(slab))
            continue;
        unsigned number = (1u << slab) + offset / SIGNAL_STACK_SIZE;
        if (number > KEPT_IN_MEMORY)
            madvise(stack, SIGNAL_STACK_SIZE, MADV_DONTNEED);
        release(number);
        return;
    }
}

void stack_pool_each(SpaceVisitor *visit, void *context)
{
    size_t page = getauxval(AT_PAGESZ);
    for (unsigned slab = 0; slab < SLABS; slab++) {
        if (slabs[slab])
            visit(context, (uintptr_t)slabs[slab] - page, page + slab_size(slab));
    }
}
