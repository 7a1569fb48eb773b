// Ordinary modern C++, whose frames have names of a thousand characters.
#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <thread>
#include <vector>

namespace shop::pricing
{
using Curves = std::map<std::string, std::shared_ptr<std::vector<double>>>;

template <typename Handler> struct Dispatcher {
    __attribute__((noinline)) void run(Handler handler, const std::vector<std::string> &orders)
    {
        std::for_each(orders.begin(), orders.end(), handler);
    }
};

__attribute__((noinline)) size_t load_order(Curves &curves, const std::string &text)
{
    if (text == "null")
        return curves["EUR"]->size();
    return nlohmann::json::parse(text).size() + 1;
}
} // namespace shop::pricing

int main(int argc, char **argv)
{
    using namespace shop::pricing;
    Curves curves;
    volatile size_t total = 0;
    std::function<void(const std::string &)> load = [&](const std::string &text) {
        total = total + load_order(curves, text);
    };
    std::thread worker([&] { Dispatcher<decltype(load)>().run(load, {argv + 1, argv + argc}); });
    worker.join();
}
