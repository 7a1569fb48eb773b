// Dies of an uncaught exception, of the sort that its argument names.
#include <exception>
#include <stdexcept>
#include <string>
#include <thread>

namespace shop
{
struct NoPrice : std::out_of_range {
    using std::out_of_range::out_of_range;
};

struct Tagged {
    virtual ~Tagged() = default;
    long tag = 1;
};

struct Mixed : Tagged, std::runtime_error {
    Mixed() : std::runtime_error("from a second base")
    {
    }
};

struct Own : std::exception {
    std::string text = "too long to be stored inside the string";
    const char *what() const noexcept override
    {
        return text.c_str();
    }
};

__attribute__((noinline)) void price(int sku)
{
    throw NoPrice("no price for\n\x1b[31msku " + std::to_string(sku));
}
} // namespace shop

extern "C" int run(const char *name)
{
    std::string mode = name;
    if (mode == "int")
        throw 7;
    if (mode == "mixed")
        throw shop::Mixed();
    if (mode == "own")
        throw shop::Own();
    if (mode == "thread")
        std::thread(shop::price, 7731).join();
    if (mode == "rethrown") {
        std::exception_ptr saved;
        try {
            shop::price(7731);
        } catch (...) {
            saved = std::current_exception();
        }
        std::rethrow_exception(saved);
    }
    shop::price(7731);
    return 0;
}

int main(int, char **arguments)
{
    return run(arguments[1]);
}
