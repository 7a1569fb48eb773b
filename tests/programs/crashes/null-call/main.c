#include "corpus.h"

struct connection {
    void (*on_close)(struct connection *);
};

NOINLINE void t_notify(struct connection *connection)
{
    STALE(256);
    connection->on_close(connection); /* CRASH */
    NO_TAIL_CALL();
}

NOINLINE void t_close(struct connection *connection)
{
    STALE(256);
    x_warm_up();
    t_notify(connection);
    NO_TAIL_CALL();
}

NOINLINE void t_shutdown(void)
{
    x_warm_up();
    static struct connection connection;
    t_close(OPAQUE(&connection));
    NO_TAIL_CALL();
}

int main(void)
{
    t_shutdown();
    return 0;
}
