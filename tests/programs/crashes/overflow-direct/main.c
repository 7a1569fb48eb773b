#include "corpus.h"

struct folder {
    struct folder *parent;
};

NOINLINE int t_depth(const struct folder *folder)
{
    STALE(96);
    int above = folder->parent ? t_depth(folder->parent) : 0;
    NO_TAIL_CALL();
    return above + 1;
}

NOINLINE void t_measure(void)
{
    STALE(256);
    struct folder loop = {&loop};
    t_depth(OPAQUE(&loop));
    NO_TAIL_CALL();
}

NOINLINE void t_scan(void)
{
    x_warm_up();
    t_measure();
    NO_TAIL_CALL();
}

int main(void)
{
    t_scan();
    return 0;
}
