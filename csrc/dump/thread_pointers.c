#include "dump/thread_pointers.h"

#include "base/map.h"

/* A thread's descriptor lies at the top of its stack. The main thread's is in a small mapping of
 * the loader's, or at the start of a static program's heap. */
enum {
    EDGE = 16 << 10,
    SMALL_SEGMENT = 256 << 10,
    STACK_SEARCHED = 1 << 20,
    SEARCHED_MAX = 64 << 20
};
enum {
    WORD = 4,
    DESCRIPTOR_MAX = 2048,
    TLS_REACH = 64 << 10,
    MODULES_CHECKED = 4,
    MODULES_MAX = 4096
};

/* The thread pointer ends the descriptor. It points to the address of the table of TLS blocks,
 * whose length comes before it, and whose first blocks lie just above the thread pointer. */
static bool is_thread_pointer(Dump *dump, uint64_t address)
{
    uint64_t table = dump_peek_word(dump, address);
    uint64_t length = table ? dump_peek_word(dump, table - 2 * WORD) : 0;
    for (uint64_t i = 1; length >= MODULES_CHECKED && length < MODULES_MAX && i <= MODULES_CHECKED;
         i++) {
        uint64_t block = dump_peek_word(dump, table + i * 2 * WORD);
        if (block >= address + 2 * WORD && block - address < TLS_REACH)
            return true;
    }
    return false;
}

typedef struct {
    Dump *dump;
    Map by_tid;
    int64_t budget;
} Search;

/* Older versions, such as 2.31, have a word after the tid: the pid, or 0. */
static Thread *thread_with(const Search *search, const uint32_t before_head[2])
{
    bool may_be_spare = !before_head[1] || before_head[1] == (uint32_t)search->dump->pid;
    return (may_be_spare ? map_get(&search->by_tid, before_head[0]) : NULL)
               ?: map_get(&search->by_tid, before_head[1]);
}

/* In a descriptor the tid is followed by the list of robust mutexes. When empty, its head points at
 * itself, and a constant offset comes next. The search ends early once `wanted` has its pointer. */
static void search_range(Search *search, Range range, const Thread *wanted)
{
    enum { FUTEX_OFFSET = -20, OVERLAP = 3 };
    uint32_t words[DUMP_PAGE / WORD + OVERLAP];
    for (uint64_t at = range.start;
         at < range.end && !(wanted && wanted->thread_pointer) && (search->budget -= DUMP_PAGE) > 0;
         at += DUMP_PAGE) {
        size_t count = dump_peek(search->dump, at, words, sizeof words) / WORD;
        for (size_t i = 0; i + OVERLAP < count; i++) {
            uint64_t head = at + (i + 2) * WORD;
            Thread *thread = words[i + 2] == head && words[i + 3] == (uint32_t)FUTEX_OFFSET
                                 ? thread_with(search, words + i)
                                 : NULL;
            for (uint64_t end = head + -head % 8;
                 thread && !thread->thread_pointer && end - head < DESCRIPTOR_MAX; end += 8)
                thread->thread_pointer = is_thread_pointer(search->dump, end) ? end : 0;
        }
    }
}

static void search_edges(Search *search)
{
    VEC_EACH (segment, &search->dump->segments) {
        uint64_t start = segment->start, end = start + segment->stored;
        bool is_small = segment->stored <= SMALL_SEGMENT;
        if (!(segment->flags & PF_W))
            continue;
        search_range(search, (Range){start, is_small ? end : start + EDGE}, NULL);
        if (!is_small)
            search_range(search, (Range){end - EDGE, end}, NULL);
    }
}

/* The kernel merges a stack with the mapping above it, such as a large block of malloc's. */
static void search_stacks(Search *search)
{
    Dump *dump = search->dump;
    VEC_EACH (thread, &dump->threads) {
        uint64_t sp = thread->registers.value[dump->arch->sp] / WORD * WORD;
        const Segment *stack = thread->tid == dump->pid ? NULL : dump_stack_at(dump, sp);
        if (stack)
            search_range(search,
                         (Range){max_u64(sp, stack->start),
                                 min_u64(stack->start + stack->stored, sp + STACK_SEARCHED)},
                         thread);
    }
}

bool find_thread_pointers(Dump *dump)
{
    if (!dump->arch->core.lacks_thread_pointer || dump->threads.items[0].thread_pointer)
        return true;
    Search search = {dump, .budget = SEARCHED_MAX};
    bool is_listed = true;
    VEC_EACH (thread, &dump->threads)
        is_listed &= thread->tid <= 0 || map_put(&search.by_tid, (uint64_t)thread->tid, thread);
    search_edges(&search);
    search_stacks(&search);
    map_free(&search.by_tid);
    return is_listed;
}
