// A static object's destructor crashes after main has returned. ROOM sets the size of main's frame,
// and so where the return address of its last call is left.
#include <string>

static volatile bool is_closed;

__attribute__((noinline)) static void close_pool()
{
    *(volatile int *)8 = 1;
}

struct Pool {
    __attribute__((noinline)) ~Pool()
    {
        close_pool();
        is_closed = true;
    }
} pool;

int main(int, char **argv)
{
    volatile char room[ROOM] = {};
    std::string how = argv[1];
    is_closed = how == "closed";
    return room[0];
}
