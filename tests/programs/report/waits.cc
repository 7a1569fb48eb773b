// Blocks a thread on each of the standard library's primitives, then aborts.
#include <condition_variable>
#include <future>
#include <mutex>
#include <shared_mutex>
#include <thread>
#include <unistd.h>

#include "../settle.h"

std::mutex orders, idle;
std::shared_mutex prices;
std::condition_variable has_work;
std::promise<int> answer;

static int stall()
{
    for (;;)
        pause();
}

int registry()
{
    static int r = stall();
    return r;
}

void t_mutex()
{
    std::lock_guard<std::mutex> guard(orders);
}
void t_shared()
{
    std::shared_lock<std::shared_mutex> guard(prices);
}
void t_guard()
{
    registry();
}
void t_future()
{
    answer.get_future().get();
}

void t_condition()
{
    std::unique_lock<std::mutex> lock(idle);
    has_work.wait(lock, [] { return false; });
}

int main()
{
    orders.lock();
    prices.lock();
    std::thread(registry).detach();
    settle();
    for (auto function : {t_mutex, t_shared, t_guard, t_future, t_condition})
        std::thread(function).detach();
    settle();
    abort();
}
