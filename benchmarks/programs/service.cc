// A C++ service that dies of a null pointer while its workers wait.
// Usage: service THREADS DEPTH HEAP_MIB
#include <condition_variable>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <map>
#include <mutex>
#include <pthread.h>
#include <string>
#include <unistd.h>
#include <vector>

namespace shop
{
std::mutex mutex;
std::condition_variable work_arrived, worker_idle;
int idle_workers, depth;

[[gnu::noinline]] void wait_for_work()
{
    std::unique_lock<std::mutex> lock(mutex);
    idle_workers++;
    worker_idle.notify_one();
    work_arrived.wait(lock, [] { return false; });
}

// Each worker takes its own path through these, so that no two stacks are alike.
template <int Stage> [[gnu::noinline]] void handle(unsigned route, int left)
{
    static void (*const stages[])(unsigned, int) = {handle<0>, handle<1>, handle<2>, handle<3>,
                                                    handle<4>, handle<5>, handle<6>, handle<7>};
    std::string request = "stage " + std::to_string(Stage);
    route = route * 1103515245 + 12345;
    if (left)
        stages[route >> 16 & 7](route, left - 1);
    else
        wait_for_work();
    asm volatile("" : : "r"(request.data()) : "memory");
}

struct Catalog {
    std::map<std::string, long *> prices;
    [[gnu::noinline]] long price(const std::string &sku)
    {
        return *prices[sku];
    }
};

// Records that compress about as a real heap does: small numbers, pointers and some noise.
void fill_heap(size_t mib)
{
    uint64_t state = 1;
    for (size_t block = 0; block < mib * 16; block++) {
        auto *words = new uint64_t[8192];
        for (size_t i = 0; i < 8192; i++) {
            state = state * 6364136223846793005 + 1442695040888963407;
            words[i] = i % 8 == 0 ? state >> 24 : i % 8 == 1 ? (uintptr_t)&words[i] : i % 8;
        }
        asm volatile("" : : "r"(words) : "memory");
    }
}
} // namespace shop

int main(int, char **argv)
{
    int workers = atoi(argv[1]) - 1;
    shop::depth = atoi(argv[2]);
    shop::fill_heap(atoi(argv[3]));
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (workers > 100)
        pthread_attr_setstacksize(&attributes, 128 << 10);
    for (long i = 0; i < workers; i++) {
        pthread_t thread;
        auto work = [](void *route) -> void * {
            shop::handle<0>((uintptr_t)route, shop::depth);
            return nullptr;
        };
        pthread_create(&thread, &attributes, work, (void *)i);
    }
    std::unique_lock<std::mutex> lock(shop::mutex);
    shop::worker_idle.wait(lock, [=] { return shop::idle_workers == workers; });
    usleep(100000);
    shop::Catalog catalog;
    std::function<long()> checkout = [&] { return catalog.price("7731") + 1; };
    return (int)checkout();
}
