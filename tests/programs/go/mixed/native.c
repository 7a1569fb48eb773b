#include <alloca.h>

void back(int depth);

/* Its caller can be found only by the frame pointer. */
__attribute__((noinline)) static void relay(int depth)
{
    *(volatile char *)alloca(64 + depth) = 0;
    back(depth);
}

void enter(int depth)
{
    relay(depth);
    __asm__ volatile("");
}

void fault(void)
{
    static int *volatile nowhere;
    *nowhere = 1;
}
