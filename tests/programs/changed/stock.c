/* A library, or part of the program. Bystanders follow, which a wrong offset would name. */
#define KEEP __attribute__((noinline))

int *volatile shelf;

KEEP int read_stock(int count)
{
    return *shelf + count;
}

KEEP int price(int count)
{
    return read_stock(count) + 1;
}

#define ONE(n)                                                                                     \
    KEEP int bystander##n(int count)                                                               \
    {                                                                                              \
        return shelf[1##n] * count + price(count);                                                 \
    }
#define FOUR(n) ONE(n##0) ONE(n##1) ONE(n##2) ONE(n##3)
#define SIXTEEN(n) FOUR(n##0) FOUR(n##1) FOUR(n##2) FOUR(n##3)
#define MANY(n) SIXTEEN(n##0) SIXTEEN(n##1) SIXTEEN(n##2) SIXTEEN(n##3)
MANY(0) MANY(1) MANY(2) MANY(3)
