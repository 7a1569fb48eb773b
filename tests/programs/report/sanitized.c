/* Does what its argument names, for a sanitizer to find. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

int main(int count, char **argv)
{
    volatile int *cells = malloc(4 * sizeof(int)), most = INT_MAX;
    if (strcmp(argv[1], "overflow") == 0)
        return cells[count + 2];
    if (strcmp(argv[1], "add") == 0)
        return most + count;
    if (strcmp(argv[1], "survive") == 0) {
        cells[count + 2] = 0;
        abort();
    }
    free((void *)cells);
    return cells[0];
}
