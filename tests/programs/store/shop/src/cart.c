#include <stddef.h>

#include "shop.h"

int cart_total(int sku, int count)
{
    static int known_price = 4;
    volatile int basket = count * 100;
    struct item item = {sku, sku == 7731 ? NULL : &known_price};
    return catalog_price(&item) * count + basket;
}
