#include <stdlib.h>

#include "corpus.h"

union timer {
    void (*callback)(void);
    void *next_free;
};

NOINLINE void t_fire(union timer *timer)
{
    STALE(256);
    timer->callback(); /* CRASH */
    NO_TAIL_CALL();
}

NOINLINE void t_expire(union timer *timer)
{
    STALE(256);
    x_warm_up();
    t_fire(timer);
    NO_TAIL_CALL();
}

NOINLINE void t_tick(void)
{
    union timer *pool = calloc(2, sizeof *pool);
    pool[0].next_free = &pool[1];
    x_warm_up();
    t_expire(pool);
    NO_TAIL_CALL();
}

int main(void)
{
    t_tick();
    return 0;
}
