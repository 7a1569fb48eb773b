/* shop BUG: a small program of two source files, with a few bugs to choose from. */
#include <stdlib.h>
#include <string.h>

int cart_total(int items);
void cart_add(int items);

static void complain(void)
{
    abort();
}

static void pay(void)
{
    complain();
}

static void ship(void)
{
    complain();
}

static int preview(void)
{
    return cart_total(1);
}

int main(int argc, char **argv)
{
    if (strcmp(argv[1], "total") == 0)
        return cart_total(2);
    if (strcmp(argv[1], "preview") == 0)
        return preview();
    if (strcmp(argv[1], "add") == 0)
        cart_add(11);
    if (strcmp(argv[1], "pay") == 0)
        pay();
    if (strcmp(argv[1], "ship") == 0)
        ship();
    return 0;
}
