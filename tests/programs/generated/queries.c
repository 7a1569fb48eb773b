/* Code for host.c to load. It needs no relocation. */
struct Row {
    int id, price;
    long stock;
};

const char literal[] = "a constant of the user's query";

static inline int price_of(const volatile struct Row *row)
{
    return row->price; /* in price_of */
}

int by_price(struct Row *row)
{
    volatile char room[400];
    room[0] = 3;
    return price_of(row) > room[0]; /* in by_price */
}

int by_stock(struct Row *row)
{
    return row->stock * 7 == row->id;
}
