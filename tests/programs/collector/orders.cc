// orders BUG: a small service with one bug for each name.
#include <cstdlib>
#include <cstring>

namespace shop
{
struct Account {
    long id;
    int limit;
};
struct Customer {
    Account *account;
};
struct Coupon {
    int percent;
};
struct Order {
    Customer *customer;
    Coupon *coupon;
};

struct Checkout {
    int credit_left(const Order *order) const
    {
        int limit = order->customer->account->limit;
        int discount = order->coupon->percent;
        return limit - discount;
    }
};

template <typename Handler> struct Dispatcher {
    Handler handler;
    int submit(const Order *order)
    {
        return handler.credit_left(order);
    }
    int preview(const Order *order)
    {
        return handler.credit_left(order) / 2;
    }
};

void give_up(bool really)
{
    if (really)
        abort();
}

void refund()
{
    give_up(true);
}

void ship()
{
    give_up(true);
}
} // namespace shop

int main(int, char **argv)
{
    auto is = [&](const char *name) { return strcmp(argv[1], name) == 0; };
    shop::Account account{1, 100};
    shop::Coupon coupon{5};
    shop::Customer customer{is("account") || is("preview") ? nullptr : &account};
    shop::Order order{&customer, is("coupon") ? nullptr : &coupon};
    shop::Dispatcher<shop::Checkout> dispatcher;
    if (is("refund"))
        shop::refund();
    if (is("ship"))
        shop::ship();
    return is("preview") ? dispatcher.preview(&order) : dispatcher.submit(&order);
}
