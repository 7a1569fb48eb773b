#include "shop.h"

static inline int read_price(const struct item *item)
{
    return *item->price; /* CRASH */
}

int catalog_price(const struct item *item)
{
    return read_price(item) + 1;
}
