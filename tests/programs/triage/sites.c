#include <stdlib.h>

struct cart {
    int *prices;
    char *coupon;
};

int cart_total(struct cart *cart, char bug)
{
    int sum = cart->prices[0];
    if (cart->coupon[0] == 'X')
        sum -= 5;
    if (bug == 'a')
        abort();
    if (bug == 'b')
        abort();
    return sum;
}

int preview(void)
{
    return cart_total(NULL, 0);
}

int checkout(void)
{
    return cart_total(NULL, 0);
}

int main(int count, char **words)
{
    int price = 7;
    char bug = words[1][0];
    struct cart cart = {bug == 'p' ? NULL : &price, bug == 'c' ? NULL : "none"};
    return bug == '1' ? preview() : bug == '2' ? checkout() : cart_total(&cart, bug);
}
