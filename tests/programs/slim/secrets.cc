// Crashes in the way that argv[1] names, with secrets all around what a report reads.
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>
#include <thread>
#include <ucontext.h>
#include <unistd.h>

#include "../settle.h"

static thread_local char *volatile thread_secrets[8];
static char static_secret[256];

// Computed, so that it is in no file.
__attribute__((noipa)) static char *fill(char *place, size_t size)
{
    for (size_t i = 0; i < size; i++)
        place[i] = "GD@ORDB-"[i % 8] + 1;
    return place;
}

static char *heap_secret(size_t size = 512)
{
    return fill(static_cast<char *>(malloc(size)), size);
}

__attribute__((noipa)) static void t_fault(int *nowhere)
{
    *nowhere = 1;
}

__attribute__((noipa)) static void t_smash()
{
    auto *frame = static_cast<void *volatile *>(__builtin_frame_address(0));
    for (int i = 0; i < 8; i++)
        frame[i] = reinterpret_cast<void *>(0x4141414141414141);
}

static void t_coroutine(int smash)
{
    smash ? t_smash() : t_fault(nullptr);
}

__attribute__((noipa)) static void t_throw()
{
    heap_secret(40);
    std::out_of_range error("no price for sku 7731");
    heap_secret(40);
    throw error;
}

int main(int argc, char **argv)
{
    volatile char copy[256];
    snprintf(const_cast<char *>(copy), sizeof copy, "%s", getenv("API_KEY"));
    fill(static_secret, sizeof static_secret);
    for (auto &secret : thread_secrets)
        secret = heap_secret();
    char *volatile held = heap_secret();
    std::thread([] { pause(); }).detach();
    settle();
    std::string how = argv[1];
    if (how == "throw")
        t_throw();
    assert(how != "assert");
    if (how == "coroutine" || how == "smashed-coroutine") {
        static ucontext_t context;
        getcontext(&context);
        context.uc_stack = {calloc(1, 32768), 0, 32768};
        // Blocks that are too large for the holes further down, so that they follow the stack.
        free(calloc(1, 2048));
        char *gap = static_cast<char *>(calloc(1, how == "coroutine" ? 64 : 4096));
        for (int i = 0; gap && i < 16; i++)
            heap_secret(4096);
        makecontext(&context, reinterpret_cast<void (*)()>(t_coroutine), 1, how != "coroutine");
        setcontext(&context);
    }
    t_fault(nullptr);
    return held[0] + copy[0];
}
