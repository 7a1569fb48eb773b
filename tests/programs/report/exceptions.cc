// Dies in the way that its argument names.
#include <cstdlib>
#include <cstring>
#include <exception>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

struct Literal : std::exception {
    const char *what() const noexcept override
    {
        return "a literal";
    }
};
struct Tagged {
    virtual ~Tagged() = default;
    long tag = 1;
};
struct Second : Tagged, std::runtime_error {
    Second() : std::runtime_error("in the second base")
    {
    }
};

struct Shared : Tagged, virtual std::runtime_error {
    Shared() : std::runtime_error("in a virtual base")
    {
    }
};

void fill_heap()
{
    for (int i = 0; i < 2000; i++)
        asm volatile("" : : "r"(memset(malloc(50000), 1, 50000)) : "memory");
}

// The destructor makes the unwinder resume, so no throw is left on the stack.
[[gnu::noinline]] void load()
{
    std::string buffer(100, 'x');
    asm volatile("" : : "r"(buffer.data()) : "memory");
    throw std::runtime_error("into noexcept");
}

[[gnu::noinline]] void tick() noexcept
{
    load();
}

int main(int, char **argv)
{
    std::string how = argv[1];
    if (how == "literal")
        throw Literal();
    if (how == "second-base")
        throw Second();
    if (how == "virtual-base")
        throw Shared();
    if (how == "c-string")
        throw "plain text";
    if (how == "int")
        throw 7;
    if (how == "library")
        return std::vector<int>().at(3);
    if (how == "thread")
        std::thread([] { throw std::logic_error("in a thread"); }).join();
    if (how == "rethrown")
        std::rethrow_exception(std::make_exception_ptr(std::range_error("stored")));
    if (how == "noexcept")
        tick();
    if (how == "control")
        throw std::runtime_error("\x1b[2J\xff end");
    if (how == "own-handler") {
        std::set_terminate([] { abort(); });
        throw std::runtime_error("past a handler");
    }
    if (how == "large-heap") {
        fill_heap();
        std::runtime_error error(std::string(5000, ' ').insert(0, "deep in the heap"));
        fill_heap();
        throw error;
    }
    if (how == "abort-in-catch") {
        try {
            throw std::runtime_error("handled");
        } catch (...) {
            abort();
        }
    }
    std::thread forgotten([] {});
}
