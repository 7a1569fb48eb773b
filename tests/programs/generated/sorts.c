/* For lli: generated code calls libc, which calls generated code. */
#include <stdlib.h>

static int *volatile weights;

__attribute__((noinline)) int weight_of(int item)
{
    return weights[item]; /* in weight_of */
}

int compare(const void *a, const void *b)
{
    return weight_of(*(const int *)a) - weight_of(*(const int *)b); /* in compare */
}

int main(void)
{
    int items[] = {1, 2};
    qsort(items, 2, sizeof *items, compare); /* in main */
    return items[0];
}
