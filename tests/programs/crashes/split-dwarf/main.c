#include "corpus.h"

struct entry {
    long key;
    long hits;
};

INLINE void t_touch(struct entry *entry)
{
    entry->hits = 1; /* CRASH */
}

NOINLINE void t_lookup(struct entry **table, unsigned key)
{
    STALE(256);
    t_touch(table[key % 4]);
    NO_TAIL_CALL();
}

INLINE void t_fetch(struct entry **table)
{
    t_lookup(table, OPAQUE(6u));
    NO_TAIL_CALL();
}

NOINLINE void t_serve(void)
{
    x_warm_up();
    static struct entry *table[4];
    t_fetch(OPAQUE(table));
    NO_TAIL_CALL();
}

int main(void)
{
    t_serve();
    return 0;
}
