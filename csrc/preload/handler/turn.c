#include "preload/handler/turn.h"

#include <limits.h>

#include "preload/handler/system.h"

enum { RECHECK_MS = 500 };

static struct {
    atomic_int tid;
    atomic_uint ends_ms; /* 0 while the report is being made */
    uintptr_t frame;     /* of the handler that made it, until that returns */
} turn;

static bool turn_has_ended(void)
{
    unsigned ends_ms = turn.ends_ms;
    return ends_ms && (unsigned)system_now_ms() - ends_ms <= INT_MAX - AFTERMATH_MS;
}

void turn_start_aftermath(void)
{
    turn.ends_ms = ((unsigned)system_now_ms() + AFTERMATH_MS) | 1;
}

bool turn_take(uintptr_t frame)
{
    int self = system_tid();
    if (turn.tid == self && frame < turn.frame && !turn_has_ended())
        return false;
    /* Thousands may wait here, and must leave the processor to the one that reports. */
    for (int holder;; system_wait_while(&turn.tid, holder, RECHECK_MS)) {
        holder = turn.tid;
        /* After a fork, the holder may be a thread of the parent. */
        bool vacant = !holder || holder == self || turn_has_ended() ||
                      syscall(SYS_tgkill, system_pid(), holder, 0) != 0;
        /* Several threads may see the turn expire. Only the one that wins this exchange goes on. */
        unsigned ends_ms = turn.ends_ms;
        if (vacant && (!ends_ms || atomic_compare_exchange_strong(&turn.ends_ms, &ends_ms, 0)) &&
            atomic_compare_exchange_strong(&turn.tid, &holder, self))
            break;
    }
    turn.frame = frame;
    return true;
}

void turn_give_up(void)
{
    int self = system_tid();
    if (turn.tid == self) {
        turn.ends_ms = 0;
        atomic_compare_exchange_strong(&turn.tid, &self, 0);
        system_wake_all(&turn.tid);
    }
}

void turn_leave_handler(void)
{
    turn.frame = UINTPTR_MAX;
}
