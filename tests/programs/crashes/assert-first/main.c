#include <assert.h>
#include <stdlib.h>

#include "corpus.h"

NOINLINE void t_withdraw(int balance, int amount)
{
    STALE(256);
    assert(amount > 0);        /* CRASH first */
    assert(amount <= balance); /* CRASH second */
    NO_TAIL_CALL();
}

NOINLINE void t_pay(int amount)
{
    x_warm_up();
    t_withdraw(OPAQUE(100), amount);
    NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
    t_pay(atoi(argv[argc - 1]));
    return 0;
}
