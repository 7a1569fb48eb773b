#include <stddef.h>

#include "corpus.h"

struct customer {
    long id;
    int last_price;
};
struct order {
    struct customer *customer;
    int price;
};

static inline void t_remember(struct customer *customer, int price)
{
    customer->last_price = price; /* CRASH */
}

static inline int t_charge(const struct order *order)
{
    t_remember(order->customer, order->price);
    return order->price;
}

NOINLINE int t_total(const struct order *orders, int count)
{
    STALE(256);
    int total = 0;
    for (int i = 0; i < count; i++)
        total += t_charge(&orders[i]);
    return total;
}

static inline int t_invoice(const struct order *orders, int count)
{
    return t_total(orders, count) + 5;
}

NOINLINE int t_checkout(void)
{
    struct customer known = {1, 0};
    struct order orders[] = {{&known, 10}, {NULL, 20}};
    KEEP(orders);
    x_warm_up();
    return t_invoice(orders, OPAQUE(2)) * 2;
}

int main(void)
{
    return t_checkout() == 0;
}
