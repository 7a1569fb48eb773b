// Deep inlining, lambdas and local classes, beside a large function that the linker discards.
#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <vector>

volatile int sink;

#define TWICE(code) code code
#define OFTEN(code) TWICE(TWICE(TWICE(TWICE(TWICE(TWICE(TWICE(TWICE(code))))))))

void discarded()
{
    OFTEN(TWICE(TWICE(TWICE(sink = 1;)))) // discarded
}

namespace
{
struct Scale {
    int operator()(int value) const
    {
        return value * sink;
    }
};
} // namespace

int main(int argc, char **argv)
{
    struct Local {
        __attribute__((noinline)) static int twice(int value)
        {
            return value * 2 + sink;
        }
    };
    std::map<std::string, std::function<int(int)>> steps;
    steps["scale"] = Scale();
    steps["shift"] = [&](int value) { return Local::twice(value) + argc; };
    std::vector<std::string> words(argv, argv + argc);
    std::sort(words.begin(), words.end(), [](auto &a, auto &b) { return a.size() < b.size(); });
    return steps[words[0]](argc);
}
