/* Prints a total, or crashes if it is given an argument. */
#include <stdio.h>

#include "shop.h"

int main(int argc, char **argv)
{
    printf("total %d\n", cart_total(argc > 1 ? 7731 : 1, 3));
    return 0;
}
