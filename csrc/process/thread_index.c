#include "process/thread_index.h"

/* An address in the thread's descriptor, or in what lies around it. */
static uint64_t near_pointer(const Dump *dump, const Thread *thread, uint64_t distance)
{
    return dump->arch->tls_above_pointer ? thread->thread_pointer - distance
                                         : thread->thread_pointer + distance;
}

static bool descriptor_has_tid(Dump *dump, const Thread *thread)
{
    for (uint64_t distance = 0, tid; distance < PTHREAD_SIZE_MAX; distance += 4) {
        uint64_t at = near_pointer(dump, thread, distance);
        if ((uint32_t)dump_peek_word(dump, at) == (uint32_t)thread->tid)
            return dump_read_uint(dump, at, 4, &tid);
    }
    return false;
}

/* In glibc's descriptor the tid comes shortly before the list of robust mutexes. When empty, its
 * head points at itself, and a constant offset follows. Returns the tid's address, or 0. */
static uint64_t find_glibc_tid(Dump *dump, const Thread *thread)
{
    unsigned word = dump->arch->word;
    uint32_t futex_offset = word == 8 ? -32U : -20U;
    for (uint64_t distance = 0; distance < PTHREAD_SIZE_MAX; distance += word) {
        uint64_t head = near_pointer(dump, thread, distance);
        if (dump_peek_word(dump, head) == head && dump_word(dump, head) &&
            (uint32_t)dump_word(dump, head + word) == futex_offset)
            return head - (word == 8 ? 16 : 4);
    }
    return 0;
}

/* Leaves the index without tids unless each thread has one of its own. */
static bool index_by_glibc_tids(ThreadIndex *index, Dump *dump)
{
    enum { THREADS_SEARCHED = 8 };
    uint64_t offset = 0, tid;
    for (size_t i = 0; !offset && i < dump->threads.count && i < THREADS_SEARCHED; i++) {
        const Thread *thread = &dump->threads.items[i];
        uint64_t address = thread->thread_pointer ? find_glibc_tid(dump, thread) : 0;
        offset = address ? address - thread->thread_pointer : 0;
    }
    VEC_EACH (thread, &dump->threads) {
        if (!offset || !dump_read_uint(dump, thread->thread_pointer + offset, 4, &tid) || !tid ||
            map_get(&index->by_tid, tid) || !map_put(&index->by_tid, tid, thread)) {
            map_free(&index->by_tid);

            return false;
        }
    }
    return true;
}

bool thread_index_init(ThreadIndex *index, Dump *dump)
{
    *index = (ThreadIndex){dump, .has_own_tids = true};
    if (!VEC_RESERVE(&index->by_pointer, dump->threads.count))
        return false;
    bool uses_listed_tids = !dump->by_debugger || !index_by_glibc_tids(index, dump);
    if (dump->by_debugger && uses_listed_tids) {
        const Thread *first = dump->threads.items;
        index->has_own_tids = first->thread_pointer && descriptor_has_tid(dump, first);
        /* If the descriptor is there and has another tid, a match would be chance. */
        uses_listed_tids = index->has_own_tids || !dump_peek_word(dump, first->thread_pointer);
    }
    VEC_EACH (thread, &dump->threads) {
        if (uses_listed_tids && !map_put(&index->by_tid, (uint64_t)thread->tid, thread))
            return false;
        if (thread->thread_pointer)
            index->by_pointer.items[index->by_pointer.count++] =
                (__typeof__(*index->by_pointer.items)){thread->thread_pointer, thread};
    }
    return VEC_SORT(&index->by_pointer);
}

void thread_index_free(ThreadIndex *index)
{
    map_free(&index->by_tid);
    VEC_FREE(&index->by_pointer);
}

const Thread *thread_with_tid(const ThreadIndex *index, uint64_t tid)
{
    return tid ? map_get(&index->by_tid, tid) : NULL;
}

const Thread *thread_with_field(const ThreadIndex *index, uint64_t address, uint64_t reach)
{
    uint64_t highest = address + (index->dump->arch->tls_above_pointer ? reach : 0);
    __auto_type entry = VEC_FLOOR(&index->by_pointer, highest);
    return entry && highest - entry->pointer <= reach ? entry->thread : NULL;
}

const Thread *thread_with_handle(const ThreadIndex *index, uint64_t handle)
{
    return thread_with_field(index, handle,
                             index->dump->arch->tls_above_pointer ? PTHREAD_SIZE_MAX : 0);
}

bool knows_all_handles(const ThreadIndex *index)
{
    return !index->dump->lacks_threads && index->by_pointer.count == index->dump->threads.count;
}
