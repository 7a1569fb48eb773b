// Hangs that all wait in the same functions, for different things.
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <future>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <thread>
#include <unistd.h>

std::mutex orders, ledger;
std::shared_mutex prices;
std::condition_variable has_work;

static void *watchdog(void *)
{
    usleep(400000);
    kill(getpid(), SIGABRT);
    for (;;)
        pause();
}

static void nap()
{
    usleep(100000);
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
            pthread_mutex_lock(orders.native_handle());
        }).detach();
        nap();
        ledger.lock();
    }
    std::thread other([&] {
        if (how == "rwlock")
            prices.lock();
        else if (how == "stream")
            flockfile(stdout);
        ledger.lock();
        orders.lock();
        pause();
    });
    nap();
    if (how == "rwlock")
        prices.lock_shared();
    else if (how == "stream")
        flockfile(stdout);
    else if (how == "mutex")
        ledger.lock();
    other.join();
}
