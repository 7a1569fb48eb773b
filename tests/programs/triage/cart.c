#include <assert.h>

int *volatile no_prices;

int cart_total(int items)
{
    int total = items * 7;
    return total + no_prices[items];
}

void cart_add(int items)
{
    assert(items < 10 || !"<b>|`x`_[y](z)");
}
