#include "languages/cpython/states.h"

#include "languages/cpython/frames.h"
#include "process/thread_index.h"

enum { STACK_SEARCHED_MAX = 1 << 20, SEARCHES_MAX = 1 << 16 };

typedef struct {
    uint64_t key;
    ptrdiff_t thread;
} Entry;

typedef struct {
    Dump *dump;
    const Stack *stacks;
    VEC(Entry) by_pointer, by_tid, by_stack_top;
    size_t searches;
} Threads;

void free_states(ThreadStates *states)
{
    VEC_EACH (state, states)
        VEC_FREE(&state->frames);
    VEC_FREE(states);
}

static void free_threads(Threads *threads)
{
    VEC_FREE(&threads->by_pointer);
    VEC_FREE(&threads->by_tid);
    VEC_FREE(&threads->by_stack_top);
}

/* The keys of by_stack_top are negated, so that a floor is the nearest stack that ends above. */
static bool index_threads(Threads *threads)
{
    for (ptrdiff_t i = 0; i < (ptrdiff_t)threads->dump->threads.count; i++) {
        const Thread *thread = &threads->dump->threads.items[i];
        const Stack *stack = &threads->stacks[i];
        if (!VEC_PUSH(&threads->by_pointer, (Entry){thread->thread_pointer, i}) ||
            !VEC_PUSH(&threads->by_tid, (Entry){(uint64_t)thread->tid, i}) ||
            (stack->frames.count &&
             !VEC_PUSH(&threads->by_stack_top, (Entry){~VEC_LAST(&stack->frames)->sp, i})))
            return false;
    }
    return VEC_SORT(&threads->by_pointer) && VEC_SORT(&threads->by_tid) &&
           VEC_SORT(&threads->by_stack_top);
}

/* A pthread_t is the thread pointer, or on AArch64 lies just below it. The tid comes second: it is
 * another number outside the process's PID namespace, and stale after a fork. */
static ptrdiff_t thread_by_identity(const Threads *threads, const ThreadState *state)
{
    const Entry *entry = VEC_FLOOR(&threads->by_pointer, state->ident + PTHREAD_SIZE_MAX);
    if (state->ident && entry && entry->key >= state->ident)
        return entry->thread;
    entry = VEC_FLOOR(&threads->by_tid, state->tid);
    return state->tid && entry && entry->key == state->tid ? entry->thread : UNPLACED;
}

static ptrdiff_t thread_by_anchor(const Threads *threads, uint64_t anchor)
{
    const Entry *entry = VEC_FLOOR(&threads->by_stack_top, ~anchor);
    return entry && physical_at(&threads->stacks[entry->thread], 0, anchor) != UNPLACED
               ? entry->thread
               : UNPLACED;
}

/* The outermost place on a thread's stack that holds `value`; further in there are stale ones. */
static uint64_t search_stack(Threads *threads, ptrdiff_t thread, uint64_t value)
{
    const Stack *stack = &threads->stacks[thread];
    if (!stack->frames.count || threads->searches++ >= SEARCHES_MAX)
        return 0;
    uint64_t top = VEC_LAST(&stack->frames)->sp & ~(uint64_t)7;
    uint64_t size = min_u64(top - stack->frames.items[0].sp, STACK_SEARCHED_MAX);
    for (uint64_t back = 8; back <= size; back += 8) {
        if (dump_word(threads->dump, top - back) == value)
            return top - back;
    }
    return 0;
}

/* Before 3.10, the eval loop's pointer to its frame has to stand in for an anchor. */
static void match_by_search(Threads *threads, ThreadState *state)
{
    uint64_t frame = state->frames.items[0].address;
    if (state->thread != UNPLACED && (state->depth = search_stack(threads, state->thread, frame)))
        return;
    for (ptrdiff_t i = 0; !state->depth && i < (ptrdiff_t)threads->dump->threads.count; i++) {
        if ((state->depth = search_stack(threads, i, frame)))
            state->thread = i;
    }
}

/* Trust the stack over the state's thread id: any thread that enters a sub-interpreter may borrow
 * its first state. */
bool match_states(Dump *dump, const Stack *stacks, bool several_interpreters, ThreadStates *states)
{
    CLEANUP(free_threads) Threads threads = {dump, stacks};
    if (!index_threads(&threads))
        return false;
    VEC_EACH (state, states) {
        ptrdiff_t owner = state->thread = thread_by_identity(&threads, state);
        if (!state->frames.count)
            continue;
        state->depth = state->frames.items[0].anchor;
        ptrdiff_t runner = state->depth ? thread_by_anchor(&threads, state->depth) : UNPLACED;
        if (runner != UNPLACED)
            state->thread = runner;
        else if (!state->depth && (several_interpreters || state->thread == UNPLACED))
            match_by_search(&threads, state);
        state->is_lent = owner != UNPLACED && owner != state->thread;
    }
    return VEC_SORT(states);
}
