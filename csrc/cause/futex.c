#include "cause/futex.h"

#include <linux/futex.h>

enum { LOCK_PI_2 = 13, TID_MAX = 1 << 22, CONTENDED = 2 };

typedef struct {
    Dump *dump;
    const ThreadIndex *threads;
    const Thread *waiter;
    uint64_t address;
    uint32_t expected, command;
    bool is_private, is_realtime, is_timed;
    WaitEntry entry;
} Futex;

/* Most candidates do not fit, and their memory must stay out of a slim core. So these only peek,
 * and `keep` reads what did fit. */
static bool peek(const Futex *futex, uint64_t address, uint32_t *words, size_t count)
{
    return dump_peek(futex->dump, address, words, count * sizeof *words) == count * sizeof *words;
}

static void keep(const Futex *futex, uint64_t address, size_t count)
{

    read_log_add(futex->dump->copied, address, count * sizeof(uint32_t));
}

static bool entered_by(const Futex *futex, WaitKind kind)
{
    return futex->entry.kind == kind;
}

static bool is_tid(uint32_t word)
{
    return word && word < TID_MAX;
}

static bool is_wide(const Futex *futex)
{
    return futex->dump->arch->word == 8;
}

static Wait mutex_wait(uint64_t address, uint32_t owner)
{
    return (Wait){address, is_tid(owner) ? (int)owner : 0, WAIT_MUTEX};
}

/* glibc sleeps on the tid in the other thread's descriptor, until the kernel clears it. musl sleeps
 * on a state there. */
static Wait as_join(const Futex *futex)
{
    enum { MUSL_PTHREAD_SIZE = 200 };
    Dump *dump = futex->dump;
    const Thread *other = thread_with_tid(futex->threads, futex->expected);
    if (other && other->thread_pointer) {
        if (thread_with_field(futex->threads, futex->address, PTHREAD_SIZE_MAX) != other)
            other = NULL;
    } else if (other) { /* qemu's cores lack the pointer, but the descriptor tops the stack */
        uint64_t sp = other->registers.value[dump->arch->sp];
        const Segment *stack = dump_stack_at(dump, sp);
        if (!stack || futex->address < sp || futex->address > stack->end)
            other = NULL;
    }
    if (futex->is_private)
        other = NULL;
    if (!other && entered_by(futex, WAIT_JOIN))
        other = thread_with_field(futex->threads, futex->address, MUSL_PTHREAD_SIZE);
    return other && other != futex->waiter ? (Wait){.owner = other->tid, WAIT_JOIN} : (Wait){0};
}

/* struct __pthread_mutex_s */
static Wait as_glibc_mutex(const Futex *futex)
{
    enum { LOCK, COUNT, OWNER, WORDS = 5 };
    enum { TYPE = 3, RECURSIVE = 1, ROBUST = 16, INHERITS = 32, OTHER_FLAGS = 0x380 };
    uint32_t words[WORDS];
    bool is_plain = futex->expected == CONTENDED;
    /* Rust's Mutex waits for a 2 as well, but with FUTEX_WAIT_BITSET even without a timeout. */
    if ((!is_plain && !(futex->expected & FUTEX_WAITERS)) ||
        (futex->command == FUTEX_WAIT_BITSET && !futex->is_timed && is_plain) ||
        !peek(futex, futex->address, words, WORDS))
        return (Wait){0};
    uint32_t users = words[is_wide(futex) ? 3 : 4], kind = words[is_wide(futex) ? 4 : 3];
    bool counts = (kind & TYPE) == RECURSIVE || kind & (ROBUST | INHERITS);
    /* Robust and priority-inheriting mutexes have the owner in the lock as well. */
    if (!is_tid(words[OWNER]) || !is_tid(users) || (words[COUNT] && !counts) ||
        kind & ~(uint32_t)(TYPE | ROBUST | INHERITS | OTHER_FLAGS) ||
        is_plain == !!(kind & (ROBUST | INHERITS)) ||
        (!is_plain && (words[LOCK] & FUTEX_TID_MASK) != words[OWNER]))
        return (Wait){0};
    keep(futex, futex->address, WORDS);
    return mutex_wait(futex->address, words[OWNER]);
}

/* musl's lock follows the type. A mutex of the default type holds EBUSY there, and no tid. */
static Wait as_musl_mutex(const Futex *futex)
{
    enum { TYPE, LOCK, WAITERS, WORDS, TYPE_MASK = 15, SHARED = 128 };
    uint32_t words[WORDS];
    uint64_t mutex = futex->address - sizeof *words;
    if (!entered_by(futex, WAIT_MUTEX) || !(futex->expected & FUTEX_WAITERS) ||
        (is_wide(futex) && mutex % 8) || !peek(futex, mutex, words, WORDS) ||
        words[TYPE] & ~(uint32_t)(TYPE_MASK | SHARED))
        return (Wait){0};
    keep(futex, mutex, WORDS);
    return mutex_wait(mutex, words[TYPE] & TYPE_MASK ? words[LOCK] & FUTEX_TID_MASK : 0);
}

/* glibc's lock of a FILE has the lock, a count and the owner's pthread_t. */
static Wait as_stream_lock(const Futex *futex)
{
    uint64_t owner_field = futex->address + 8;
    if (futex->expected != CONTENDED || futex->command != FUTEX_WAIT || futex->entry.kind)
        return (Wait){0};
    const Thread *owner =
        thread_with_handle(futex->threads, dump_peek_word(futex->dump, owner_field));
    /* Where the descriptor lies below the pointer, a handle is known only roughly. */
    if (!owner || owner == futex->waiter || futex->dump->arch->tls_above_pointer)
        return (Wait){0};
    dump_word(futex->dump, owner_field);
    return (Wait){.owner = owner->tid, WAIT_STREAM, .address = futex->address};
}

/* struct __pthread_rwlock_arch_t. Readers are only counted, so only a writer is an owner. */
static Wait as_rwlock_at(const Futex *futex, uint64_t lock)
{
    enum { READERS, WRITERS, PHASE_FUTEX, WRITERS_FUTEX, PADDING, PADDING_2, WORDS = 8 };
    enum { WRITE_PHASE = 1, WRITE_LOCKED = 2, TAKEN = 1, FUTEX_STATE_MAX = 3 };
    uint32_t words[WORDS];
    if (lock % futex->dump->arch->word || !peek(futex, lock, words, WORDS))
        return (Wait){0};
    uint32_t writer = words[is_wide(futex) ? 6 : 7];
    bool has_padding = !words[PADDING] && !words[PADDING_2];
    bool fits = has_padding && words[READERS] & WRITE_LOCKED && words[WRITERS_FUTEX] & TAKEN &&
                words[PHASE_FUTEX] <= FUTEX_STATE_MAX && words[WRITERS_FUTEX] <= FUTEX_STATE_MAX &&
                (!writer || (is_tid(writer) && words[READERS] & words[PHASE_FUTEX] & WRITE_PHASE));
    /* Before 2.25: an inner lock, the readers, two futexes, and counts of waiters for padding. */
    bool fits_old = entered_by(futex, WAIT_RWLOCK) && futex->command == FUTEX_WAIT &&
                    !has_padding && !words[0] && !words[1] && is_tid(writer);
    if (!fits && !fits_old)
        return (Wait){0};
    keep(futex, lock, WORDS);
    return (Wait){.owner = (int)writer, WAIT_RWLOCK, .address = lock};
}

static Wait as_rwlock(const Futex *futex)
{
    if (!entered_by(futex, WAIT_RWLOCK) && (futex->entry.kind || (futex->expected | 1) != 3))
        return (Wait){0};
    Wait wait = as_rwlock_at(futex, futex->address - 8);
    return wait.kind ? wait : as_rwlock_at(futex, futex->address - 12);
}

/* For a glibc without names. Both wait on the real-time clock even without a timeout, which other
 * users of futexes do not. A semaphore counts its waiters after the futex, and a condition before
 * its two futexes, in eighths. */
static Wait as_semaphore_or_condition(const Futex *futex)
{
    enum { BEFORE_2, BEFORE, VALUE, WAITERS, SHARED, WORDS };
    uint32_t words[WORDS];
    uint64_t start = futex->address - VALUE * sizeof *words;
    if (futex->entry.kind || futex->command != FUTEX_WAIT_BITSET || !futex->is_realtime ||
        !is_wide(futex) || !peek(futex, start, words, WORDS))
        return (Wait){0};
    size_t most = futex->dump->threads.count;
    bool is_first = futex->address % 8 == 0;
    bool is_condition = (words[is_first ? BEFORE : BEFORE_2] >> 3) - 1 < most;
    bool is_semaphore = is_first && !futex->expected && words[WAITERS] - 1 < most &&
                        words[SHARED] == (futex->is_private ? 0 : FUTEX_PRIVATE_FLAG);
    if (is_condition == is_semaphore)
        return (Wait){0};
    keep(futex, start, WORDS);
    return (Wait){.kind = is_condition ? WAIT_CONDITION : WAIT_SEMAPHORE,
                  .address = futex->address};
}

/* libstdc++ waits for values that nothing else has, and never privately. */
static WaitKind kind_by_value(const Futex *futex)
{
    enum { GUARD_PENDING_AND_AWAITED = 0x10100 };
    if (futex->is_private)
        return WAIT_FUTEX;
    return futex->expected == GUARD_PENDING_AND_AWAITED ? WAIT_GUARD
           : futex->expected == FUTEX_WAITERS           ? WAIT_FUTURE
                                                        : WAIT_FUTEX;
}

static Wait identify(const Futex *futex)
{
    static Wait (*const of_libc[])(const Futex *) = {
        as_join,   as_glibc_mutex, as_musl_mutex,
        as_rwlock, as_stream_lock, as_semaphore_or_condition,
    };
    for (size_t i = 0; !futex->entry.is_foreign && i < COUNT_OF(of_libc); i++) {
        Wait wait = of_libc[i](futex);
        if (wait.kind)
            return wait;
    }
    return (Wait){.kind = futex->entry.kind ?: kind_by_value(futex), .address = futex->address};
}

void describe_futex_wait(Dump *dump, const ThreadIndex *threads, const Thread *waiter,
                         WaitEntry entry, const Blocked *blocked, Wait *wait)
{
    uint32_t operation = (uint32_t)blocked->arguments[1];
    Futex futex = {dump,
                   threads,
                   waiter,
                   blocked->arguments[0],
                   (uint32_t)blocked->arguments[2],
                   operation & (uint32_t)FUTEX_CMD_MASK,
                   operation & FUTEX_PRIVATE_FLAG,
                   operation & FUTEX_CLOCK_REALTIME,
                   blocked->arguments[3],
                   entry};
    bool inherits = futex.command == FUTEX_LOCK_PI || futex.command == LOCK_PI_2;
    if (blocked->lacks_first || futex.address % 4 || !dump_segment_at(dump, futex.address) ||
        (!inherits && futex.command != FUTEX_WAIT && futex.command != FUTEX_WAIT_BITSET))
        return;
    uint64_t word;
    bool is_current = dump_read_uint(dump, futex.address, 4, &word) &&
                      (inherits ? thread_with_tid(threads, word & FUTEX_TID_MASK) != waiter
                                : word == futex.expected);
    /* restart_syscall goes on with a call that has a timeout, and does not say with which. */
    if (blocked->call == BLOCKS_IN_RESTART &&
        (!is_current || !futex.is_private || !futex.is_timed || inherits ||
         blocked->arguments[1] > UINT16_MAX))
        return;
    /* A thread that has been woken, or handed the lock, stays in the call until it runs. So a futex
     * that has changed gives no owner. */
    if (is_current) {
        futex.expected = (uint32_t)word;
        *wait = identify(&futex);
    } else {
        *wait = (Wait){.kind = futex.entry.kind ?: WAIT_FUTEX, .address = futex.address};
    }
    wait->timed = futex.is_timed;
    if (!wait->owner || (wait->kind != WAIT_MUTEX && wait->kind != WAIT_RWLOCK))
        return;
    /* These record a tid, which in a PID namespace is not the one that a debugger lists. */
    const Thread *owner = thread_with_tid(threads, (uint64_t)wait->owner);
    if (owner)
        wait->owner = owner->tid;
    else
        wait->owner_state = futex.is_private ? OWNER_GONE : OWNER_OUTSIDE;
}
