// A small service with two bugs. A guest has no account, which Checkout does not expect. And
// nothing catches the exception for an unknown product, as in `orderd 7731`.
#include <pthread.h>
#include <stdexcept>
#include <string>
#include <unistd.h>

struct Account {
    long spent, limit;
};

struct Customer {
    std::string name;
    Account *account;
};

struct Order {
    int sku;
    Customer *customer;
};

struct Checkout {
    [[gnu::noinline]] static long price(int sku)
    {
        if (sku != 1001)
            throw std::out_of_range("no price for sku " + std::to_string(sku));
        return 250;
    }

    [[gnu::noinline]] static bool approve(const Order *order)
    {
        long amount = price(order->sku);
        return amount <= order->customer->account->limit;
    }
};

static int handle(Order order)
{
    return Checkout::approve(&order) ? 0 : 1;
}

static void *wait_for_orders(void *)
{
    for (;;)
        pause();
}

int main(int argc, char **argv)
{
    pthread_t workers[4];
    for (pthread_t &worker : workers)
        pthread_create(&worker, nullptr, wait_for_orders, nullptr);
    usleep(100000);
    Customer guest{"guest", nullptr};
    return handle({argc > 1 ? std::stoi(argv[1]) : 1001, &guest});
}
