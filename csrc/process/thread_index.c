#include "process/thread_index.h"

bool thread_index_init(ThreadIndex *index, const Dump *dump)
{
    *index = (ThreadIndex){dump};
    if (!VEC_RESERVE(&index->by_pointer, dump->threads.count))
        return false;
    VEC_EACH (thread, &dump->threads) {
        if (!map_put(&index->by_tid, (uint64_t)thread->tid, thread))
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
