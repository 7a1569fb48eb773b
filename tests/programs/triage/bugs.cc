// bugs NAME [DEPTH]: dies of the bug NAME, which it reaches through DEPTH more calls.
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "containers.h"

#ifdef SHIFTED
#line 1000
using Key = long;
#else
using Key = char;
#endif

volatile int *volatile nowhere;
char *volatile no_text;
void (*volatile no_hook)();
void *volatile block;
volatile int zero, depth, sink;
volatile size_t length = 64;
char buffer[64];

namespace shop
{
namespace
{
struct Hidden {
    int read() const
    {
        return *nowhere + 1;
    }
    explicit operator long() const
    {
        return *nowhere + 2;
    }
};
} // namespace

template <typename T> struct Table {
    template <typename U> T find(U key) const
    {
        return T(*nowhere + key);
    }
    template <typename U> bool operator<(U other) const
    {
        return *nowhere < other;
    }
    template <typename U> int operator<<(U shift) const
    {
        return *nowhere << shift;
    }
    int operator()(int key) const
    {
        return *nowhere - key;
    }
};

struct Guard {
    ~Guard()
    {
        *nowhere = 3;
    }
};

struct Tagged {
    __attribute__((noinline)) std::string name() const
    {
        return std::string(*nowhere, 'x');
    }
};

struct OutOfStock : std::runtime_error {
    using runtime_error::runtime_error;
};

void withdraw(int amount)
{
    assert(amount > 0);
    assert(amount < 100);
    sink = amount;
}

void order(int sku)
{
    if (sku == 1)
        throw OutOfStock("sku " + std::to_string(depth));
    if (sku == 2)
        throw std::invalid_argument("sku");
}
} // namespace shop

[[noreturn]] static void die(const char *why)
{
    fputs(why, stderr);
    abort();
}

static void shop_check(bool holds)
{
    assert(holds);
}

// No rule could tell from its name that this is a wrapper.
static void complain()
{
    fputs("complaint", stderr);
    abort();
}

int parse_list(int);
int parse_item(int level)
{
    volatile char pad[64];
    pad[0] = char(level);
    sink = zero ? 0 : parse_list(level + 1);
    return pad[0];
}
int parse_list(int level)
{
    volatile char pad[32];
    pad[1] = char(level);
    sink = zero ? 1 : parse_item(level + 1);
    return pad[1];
}
int descend(int level)
{
    snprintf(buffer, sizeof buffer, "%d", level);
    sink = zero ? 0 : descend(level + 1);
    return sink;
}
int big_frames(int level)
{
    volatile char pad[40000];
    for (size_t i = sizeof pad; i > 0; i -= 1000)
        pad[i - 1] = char(level);
    descend(-level * zero);
    return pad[999];
}

int few_turns(int level)
{
    volatile char pad[3000];
    pad[0] = char(level);
    sink = zero ? 2 : few_turns(level + 1);
    return pad[0];
}

static int compare(const void *, const void *)
{
    return *nowhere;
}

struct Bug {
    const char *name;
    void (*run)();
};
static std::vector<Bug> bugs;
#define BUG(name)                                                                                  \
    static void bug_##name();                                                                      \
    static const bool listed_##name = (bugs.push_back({#name, bug_##name}), true);                 \
    static void bug_##name()

// clang-format off
BUG(anonymous) { sink = shop::Hidden().read(); }
BUG(conversion) { sink = int(long(shop::Hidden())); }
BUG(template_method) { sink = shop::Table<Key>().find(Key(11)); }
BUG(less) { sink = shop::Table<int>() < 5; }
BUG(shift) { sink = shop::Table<int>() << 2; }
BUG(functor) { sink = shop::Table<int>()(1); }
BUG(destructor) { shop::Guard guard; }
BUG(abi_tag) { sink = int(shop::Tagged().name().size()); }
BUG(lambda) { [] { *nowhere = 4; }(); }
BUG(generic_lambda) { [](auto value) { *nowhere = value; }(5); }
BUG(nested_lambda) { [] { [](int value) { *nowhere = value; }(6); }(); }
BUG(lambda_pointer) { no_hook = [] { *nowhere = 7; }; no_hook(); }
BUG(std_function) { std::function<void()> call = [] { *nowhere = 8; }; call(); }
BUG(thread) { std::thread([] { *nowhere = 9; }).join(); }
BUG(local_class) { struct Local { static void run() { *nowhere = 10; } }; Local::run(); }
BUG(header_first) { sink = Slot<int>{nowhere}.get(); }
BUG(header_second) { sink = Slot<int>{nowhere}.get() + 12; }
BUG(memcpy_first) { memcpy(no_text, buffer, length); sink = 1; }
BUG(memcpy_second) { memcpy(buffer, no_text, length); sink = 2; }
BUG(printf) { sink = snprintf(buffer, sizeof buffer, "<%s>", no_text + 1); }
BUG(atoi) { sink = atoi(no_text); }
BUG(string) { std::string text(no_text + 1); sink = text[0]; }
BUG(callback) { qsort(buffer, 2, 1, compare); sink = 3; }
BUG(null_call) { no_hook(); sink = 4; }
BUG(assert_first) { shop::withdraw(zero); }
BUG(assert_second) { shop::withdraw(zero + 100); }
BUG(helper_first) { shop_check(zero == 1); sink = 5; }
BUG(helper_second) { shop_check(zero == 2); sink = 6; }
BUG(giving_up_first) { if (!zero) die("first"); }
BUG(giving_up_second) { if (zero != 1) die("second"); }
BUG(own_exception) { shop::order(zero + 1); }
BUG(std_exception) { shop::order(zero + 2); }
BUG(vector_at) { sink = std::vector<int>(2).at(length); }
BUG(double_free) { block = malloc(24); free(block); free(block); sink = 7; }
BUG(double_delete) { block = new int; delete (int *)block; delete (int *)block; sink = 8; }
BUG(division) { sink = sink / zero; }
BUG(trap) { if (!zero) __builtin_trap(); }
BUG(mutual_recursion) { sink = depth ? parse_item(0) : parse_list(0); }
BUG(recursion) { sink = depth ? big_frames(0) : descend(0); }
BUG(short_recursion) { sink = few_turns(0); }
BUG(wrapped_first) { if (!zero) complain(); sink = 9; }
BUG(wrapped_second) { if (zero != 2) complain(); sink = 10; }
// clang-format on

static void reach(const Bug &bug, int calls)
{
    if (calls)
        reach(bug, calls - 1);
    else
        bug.run();
    sink = calls;
}

int main(int argc, char **argv)
{
    depth = argc > 2 ? atoi(argv[2]) : 0;
    for (const Bug &bug : bugs) {
        if (argc == 1)
            puts(bug.name);
        else if (strcmp(argv[1], bug.name) == 0)
            reach(bug, depth);
    }
}
