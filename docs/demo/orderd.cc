// A small service with a bug: nothing catches the exception for an unknown product.
#include <chrono>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

struct Catalog {
    std::map<int, long> prices{{1001, 250}, {1002, 1200}};

    [[gnu::noinline]] long price(int sku) const
    {
        if (!prices.count(sku))
            throw std::out_of_range("no price for sku " + std::to_string(sku));
        return prices.at(sku);
    }
};

struct Cart {
    std::vector<int> skus;

    long total(const Catalog &catalog) const
    {
        long sum = 0;
        for (int sku : skus)
            sum += catalog.price(sku);
        return sum;
    }
};

void wait_for_orders()
{
    for (;;)
        std::this_thread::sleep_for(std::chrono::hours(1));
}

int main()
{
    for (int i = 0; i < 4; i++)
        std::thread(wait_for_orders).detach();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    return Cart{{1001, 7731}}.total(Catalog()) > 0;
}
