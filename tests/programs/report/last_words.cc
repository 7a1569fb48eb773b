// Aborts in the way that its argument names.
#include <cassert>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#define APART [[gnu::noinline]]

struct Member : std::runtime_error {
    std::string text;
    Member(const char *text) : std::runtime_error("placeholder"), text(text)
    {
    }
    const char *what() const noexcept override
    {
        return text.c_str();
    }
};

struct Tagged {
    virtual ~Tagged() = default;
};
struct SecondBase : Tagged, std::logic_error {
    char text[16] = "in an array";
    SecondBase() : std::logic_error("placeholder")
    {
    }
    const char *what() const noexcept override
    {
        return text;
    }
};

struct Literal : std::runtime_error {
    using std::runtime_error::runtime_error;
    const char *what() const noexcept override
    {
        return "a literal";
    }
};

struct Forwarding : std::runtime_error {
    using std::runtime_error::runtime_error;
    const char *what() const noexcept override
    {
        return std::runtime_error::what();
    }
};

struct Computed : std::runtime_error {
    using std::runtime_error::runtime_error;
    const char *what() const noexcept override
    {
        return strdup("made on demand");
    }
};

APART void fail()
{
    throw std::invalid_argument("handled long ago");
}

APART void pass_on()
{
    throw;
}

APART void guarded() noexcept
{
    void (*volatile call)() = fail;
    call();
}

APART int pick(std::vector<int> &prices, std::vector<int> &sizes, int index)
{
    return index ? prices[index] : sizes.front();
}

APART void *allocate(int size);

int main(int count, char **argv)
{
    auto is = [&](const char *how) { return strcmp(argv[1], how) == 0; };
    std::vector<int> none;
    if (is("short-member"))
        throw Member("no table");
    if (is("long-member"))
        throw Member("a text too long to lie within the string");
    if (is("second-base"))
        throw SecondBase();
    if (is("literal"))
        throw Literal("placeholder");
    if (is("forwarding"))
        throw Forwarding("the base's");
    if (is("computed"))
        throw Computed("placeholder");
    if (is("noexcept"))
        guarded();
    if (is("index") || is("front"))
        return pick(none, none, is("index"));
    if (is("own-malloc"))
        allocate(count - 2);
    try {
        fail();
    } catch (const std::exception &) {
        if (is("rethrow"))
            pass_on();
        if (is("joinable"))
            std::thread forgotten([] {});
        if (is("noexcept-in-catch"))
            guarded();
    }
    pass_on();
}

#line 1 "malloc.c"
void *allocate(int size)
{
    assert(size > 0 && "double free or corruption");
    return malloc(size);
}
