/* Does the undefined thing that its argument names. */
#include <limits.h>
#include <string.h>

volatile int most = INT_MAX, zero, sink;
int cells[4], *volatile nowhere;

int main(int count, char **argv)
{
    if (strcmp(argv[1], "add overflow") == 0)
        sink = most + count;
    if (strcmp(argv[1], "mul overflow") == 0)
        sink = most * count;
    if (strcmp(argv[1], "divrem overflow") == 0)
        sink = most / zero;
    if (strcmp(argv[1], "out of bounds") == 0)
        sink = cells[count + 4];
    if (strcmp(argv[1], "shift out of bounds") == 0)
        sink = count << most;
    if (strcmp(argv[1], "type mismatch") == 0)
        sink = *nowhere;
    if (strcmp(argv[1], "builtin unreachable") == 0)
        __builtin_unreachable();
    __builtin_trap();
}
