// Dies in the way that its argument names. -DGLOG or -DABSEIL chooses who prints the stack.
#include <cassert>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <execinfo.h>
#include <stdexcept>
#include <unistd.h>

#if defined(GLOG)
#include <glog/logging.h>
#elif defined(ABSEIL)
#include <absl/debugging/failure_signal_handler.h>
#include <absl/debugging/symbolize.h>
#endif
#if defined(ABSEIL_CHECK)
#include <absl/log/check.h>
#endif

#define OUT_OF_LINE __attribute__((noinline))

namespace shop
{
int *volatile stock;
volatile int sink;
void (*volatile hook)();

static inline __attribute__((always_inline)) int read_stock(int sku)
{
    return stock[sku]; // read
}

OUT_OF_LINE int recurse(int depth)
{
    volatile char room[64];
    room[0] = (char)depth;
    return (sink < 0 ? 0 : recurse(depth + 1)) + room[0];
}

OUT_OF_LINE int price(const char *how, int sku)
{
    if (!strcmp(how, "freed")) {
        stock = new int[4];
        delete[] stock;
    } else if (!strcmp(how, "assert")) {
        assert(sku > 100); // assert
    } else if (!strcmp(how, "throw")) {
        throw std::out_of_range("no price");
    } else if (!strcmp(how, "divide")) {
        return 1000 / sink + sku;
    } else if (!strcmp(how, "call")) {
        hook();
    } else if (!strcmp(how, "twice")) {
        stock = (int *)malloc(sizeof(int));
        free(stock);
        free(stock);
    } else if (!strcmp(how, "overflow")) {
        return recurse(0) + sku;
    } else if (!strcmp(how, "backtrace")) {
        void *frames[32];
        backtrace_symbols_fd(frames, backtrace(frames, 32), STDERR_FILENO); // backtrace
        return sku;
#ifdef CHECK
    } else if (!strcmp(how, "check")) {
        CHECK(sku > 100) << "unknown sku"; // check
#endif
    }
    return read_stock(sku) + 1; // price
}

OUT_OF_LINE int total(const char *how, int sku)
{
    return price(how, sku) * 3; // total
}

OUT_OF_LINE int checkout(const char *how, int sku)
{
    return total(how, sku) + sink; // checkout
}
} // namespace shop

int main(int argc, char **argv)
{
#if defined(GLOG)
    FLAGS_logtostderr = true;
    google::InitGoogleLogging(argv[0]);
    google::InstallFailureSignalHandler();
#elif defined(ABSEIL)
    absl::InitializeSymbolizer(argv[0]);
    absl::InstallFailureSignalHandler({});
#endif
    shop::sink = shop::checkout(argv[1], argc); // main
    return 0;
}
