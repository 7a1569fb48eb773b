// Dies in a second thread, with a marker in each place where a process keeps private data. Those
// of the environment and the command line are given to it, and both threads have copies of them.
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <thread>

enum { SIZE = 64 };

// From lower case, so that the marker is in no file.
__attribute__((noipa)) static char *plant(char *place, const char *kind)
{
    snprintf(place, SIZE, "%s-%s-%s-%s", kind, kind, kind, kind);
    for (char *at = place; *at; at++)
        *at = *at == '-' ? '_' : *at - 'a' + 'A';
    return place;
}

struct Copies {
    alignas(8) char variable[SIZE], argument[SIZE];

    explicit Copies(char **arguments)
    {
        snprintf(variable, SIZE, "%s", getenv("API_KEY"));
        snprintf(argument, SIZE, "%s", arguments[1]);
    }
};

static char global[SIZE];

static void pay(char **arguments)
{
    Copies copies(arguments);
    char local[SIZE];
    plant(local, "stack");
    char *on_heap = plant(new char[SIZE], "heap"), *in_global = plant(global, "global");
    if (on_heap && in_global)
        throw std::runtime_error(plant(new char[SIZE], "message"));
}

int main(int, char **arguments)
{
    Copies copies(arguments);
    std::thread(pay, arguments).join();
}
