// Hangs that all wait in the same functions, for different things.
#include <atomic>
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <future>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <thread>
#include <unistd.h>

#include "../settle.h"

std::mutex orders, ledger;
std::shared_mutex prices;
std::condition_variable has_work;
static std::atomic<bool> has_ledger;

static void *watchdog(void *)
{
    settle();
    kill(getpid(), SIGABRT);
    for (;;)
        pause();
}

// It never sleeps, which the watchdog would take for the hang.
static void wait_until_ledger_is_held()
{
    while (!has_ledger)
        sched_yield();
}

int main(int, char **argv)
{
    const std::string how = argv[1];
    pthread_t dog;
    pthread_create(&dog, nullptr, watchdog, nullptr);
    if (how == "upgrade") {
        prices.lock_shared();
        prices.lock();
    } else if (how == "exited") {
        std::thread([] { orders.lock(); }).join();
        orders.lock();
    } else if (how == "future") {
        std::promise<int> answer;
        answer.get_future().get();
    } else if (how == "condition") {
        std::unique_lock<std::mutex> lock(orders);
        has_work.wait(lock, [] { return false; });
    }
    orders.lock();
    if (how == "tail-call") {
        std::thread([] {
            ledger.lock();
            has_ledger = true;
            pthread_mutex_lock(orders.native_handle());
        }).detach();
        wait_until_ledger_is_held();
        ledger.lock();
    }
    std::thread other([&] {
        if (how == "rwlock")
            prices.lock();
        else if (how == "stream")
            flockfile(stdout);
        ledger.lock();
        has_ledger = true;
        orders.lock();
        pause();
    });
    wait_until_ledger_is_held();
    if (how == "rwlock")
        prices.lock_shared();
    else if (how == "stream")
        flockfile(stdout);
    else if (how == "mutex")
        ledger.lock();
    other.join();
}
