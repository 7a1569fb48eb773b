/* A target for libFuzzer that fails in the way that its input names. */
#include <assert.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static void price(int sku)
{
    assert(sku > 100);
}

static void leave(void)
{
    exit(3);
}

static int add_tax(int amount)
{
    return amount + INT_MAX;
}

static void stop(void)
{
    __builtin_trap();
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    char how[16] = "";
    memcpy(how, data, size < sizeof how ? size : 0);
    if (!strcmp(how, "assert"))
        price(7);
    if (!strcmp(how, "exit"))
        leave();
    if (!strcmp(how, "overflow"))
        add_tax(1);
    if (!strcmp(how, "trap"))
        stop();
    return 0;
}
