#include "corpus.h"

struct Shape {
    Shape()
    {
        t_register();
    }
    virtual int corners() const = 0;
    NOINLINE void t_describe() const
    {
        OPAQUE(this)->corners(); // CRASH
        NO_TAIL_CALL();
    }
    NOINLINE void t_register() const
    {
        STALE(256);
        t_describe();
        NO_TAIL_CALL();
    }
};

struct Square : Shape {
    int corners() const override
    {
        return 4;
    }
};

NOINLINE void t_create()
{
    x_warm_up();
    Square square;
    KEEP(&square);
    NO_TAIL_CALL();
}

int main()
{
    t_create();
    return 0;
}
