/* The `app` of the manual's examples. */
static int *volatile stock;

__attribute__((noinline)) static int price(int sku)
{
    return stock[sku];
}

int main(int argc, char **argv)
{
    return price(argc) + 1;
}
