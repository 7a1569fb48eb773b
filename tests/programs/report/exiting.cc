// One thread crashes while another ends the process in the way that the argument names.
#include <atomic>
#include <cstdlib>
#include <string>
#include <thread>
#include <unistd.h>

static std::atomic<bool> may_crash;

static void wait_for_crash()
{
    may_crash = true;
    while (may_crash) {
    }
}

static void crash()
{
    while (!may_crash)
        usleep(1000);
    *(volatile int *)8 = 1;
}

struct Pool {
    Pool()
    {
        if (!getenv("CRASH_BEFORE_MAIN"))
            return;
        std::thread(crash).detach();
        wait_for_crash();
    }
    [[gnu::noinline]] ~Pool()
    {
        wait_for_crash();
    }
} pool;

int main(int, char **argv)
{
    std::string how = argv[1];
    std::thread(crash).detach();
    at_quick_exit(wait_for_crash);
    if (how == "exit")
        exit(0);
    if (how == "quick_exit")
        quick_exit(0);
    if (how == "running")
        wait_for_crash();
}
