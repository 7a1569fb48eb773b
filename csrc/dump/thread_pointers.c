#include "dump/thread_pointers.h"

#include "base/map.h"

/* A thread's descriptor lies at the top of its stack. The main thread's is in a small mapping of
 * the loader's, or at the start of a static program's heap. */
enum { EDGE = 16 << 10, SMALL_SEGMENT = 256 << 10, SEARCHED_MAX = 64 << 20 };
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

/* In a descriptor the tid is followed by the list of robust mutexes. When empty, its head points at
 * itself, and a constant offset comes next. */
static void search(Dump *dump, Range range, const Map *by_tid)
{
    enum { FUTEX_OFFSET = -20, OVERLAP = 2 };
    uint32_t words[DUMP_PAGE / WORD + OVERLAP];
    for (uint64_t at = range.start; at < range.end; at += DUMP_PAGE) {
        size_t count = dump_peek(dump, at, words, sizeof words) / WORD;
        for (size_t i = 0; i + OVERLAP < count; i++) {
            uint64_t head = at + (i + 1) * WORD;
            Thread *thread = words[i + 1] == head && words[i + 2] == (uint32_t)FUTEX_OFFSET
                                 ? map_get(by_tid, words[i])
                                 : NULL;
            for (uint64_t end = head + -head % 8;
                 thread && !thread->thread_pointer && end - head < DESCRIPTOR_MAX; end += 8)
                thread->thread_pointer = is_thread_pointer(dump, end) ? end : 0;
        }
    }
}

bool find_thread_pointers(Dump *dump)
{
    if (!dump->arch->core.lacks_thread_pointer || dump->threads.items[0].thread_pointer)
        return true;
    CLEANUP(map_free) Map by_tid = {0};
    VEC_EACH (thread, &dump->threads) {
        if (thread->tid > 0 && !map_put(&by_tid, (uint64_t)thread->tid, thread))
            return false;
    }
    int64_t budget = SEARCHED_MAX;
    VEC_EACH (segment, &dump->segments) {
        uint64_t start = segment->start, end = start + segment->stored;
        bool is_small = segment->stored <= SMALL_SEGMENT;
        if (!(segment->flags & PF_W) ||
            (budget -= is_small ? (int64_t)segment->stored : 2 * EDGE) < 0)
            continue;
        search(dump, (Range){start, is_small ? end : start + EDGE}, &by_tid);
        if (!is_small)
            search(dump, (Range){end - EDGE, end}, &by_tid);
    }
    return true;
}
