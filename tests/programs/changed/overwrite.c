/* Built with -DLIBRARY, and as the program that copies argv[1] over that library. */
#include <stdio.h>
#include <stdlib.h>

#ifdef LIBRARY

#ifdef LARGER
const char padding[3 << 12] = {1};
#endif

int rate(int count)
{
    return printf("rate %d\n", count) + 1;
}

#else

int rate(int count);

int main(int count, char **words)
{
    char command[256];
    snprintf(command, sizeof command, "env -u LD_PRELOAD %s librate.so", words[1]);
    if (rate(1) && system(command) != 0)
        return 1;
    rate(2);
    abort();
}

#endif
