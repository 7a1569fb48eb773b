#pragma once

struct item {
    int sku;
    volatile int *price;
};

int catalog_price(const struct item *item);
int cart_total(int sku, int count);
