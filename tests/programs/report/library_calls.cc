// Crashes in, below and between frames of the C and C++ libraries. argv[1] says how.
#include <algorithm>
#include <cassert>
#include <condition_variable>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <locale>
#include <mutex>
#include <stdexcept>
#include <string>
#include <sys/mman.h>
#include <thread>
#include <unistd.h>

#include "../settle.h"

#define NOINLINE __attribute__((noinline))

char *volatile nowhere;
volatile size_t result;

NOINLINE int compare_badly(const void *, const void *)
{
    return (int)strlen(nowhere) + 1;
}

NOINLINE void fail_at_exit()
{
    assert(nowhere);
}

NOINLINE void leave_dead_frames(int depth)
{
    char text[40];
    result = (size_t)snprintf(text, sizeof text, "%d", depth);
    if (depth)
        leave_dead_frames(depth - 1);
    result = result + 1;
}

// The buffer keeps the dead frames, and their calls of snprintf, above the live call.
NOINLINE void print_below_dead_frames()
{
    char untouched[2000];
    asm volatile("" : : "r"(untouched) : "memory");
    result = (size_t)fprintf(stderr, "%d %.3s\n", 1, nowhere + 1);
}

NOINLINE size_t leave_by_tail_call()
{
    result = 1;
    return strlen(nowhere);
}

NOINLINE void raise_again(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

NOINLINE void *fault(void *)
{
    result = (size_t)*nowhere;
    return nullptr;
}

// As glibc 2.42 guards a thread's stack.
NOINLINE void fault_on_guarded_stack()
{
    enum { GUARD_INSTALL = 102, PAGE = 4096, SIZE = 1 << 20 };
    char *area = (char *)mmap(nullptr, PAGE + SIZE, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    madvise(area, PAGE, GUARD_INSTALL);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, area + PAGE, SIZE);
    pthread_t thread;
    pthread_create(&thread, &attributes, fault, nullptr);
    pthread_join(thread, nullptr);
}

NOINLINE void ignore_signal(int)
{
    result = (size_t)getpid();
}

// The buffer keeps the signal frame of a handler that has long returned.
NOINLINE void abort_below_dead_handler()
{
    char untouched[8000];
    asm volatile("" : : "r"(untouched) : "memory");
    abort();
}

sigjmp_buf way_out;

NOINLINE void jump_out(int)
{
    siglongjmp(way_out, 1);
}

// As a test framework does. glibc keeps the assertion's message for good.
NOINLINE void survive_assertion()
{
    signal(SIGABRT, jump_out);
    if (!sigsetjmp(way_out, 1))
        fail_at_exit();
    signal(SIGABRT, SIG_DFL);
}

NOINLINE void wait_for_notice()
{
    static std::mutex mutex;
    static std::condition_variable condition;
    std::unique_lock<std::mutex> lock(mutex);
    condition.wait(lock, [] { return nowhere != nullptr; });
    result = 1;
}

NOINLINE void sleep_after_callbacks()
{
    int numbers[] = {2, 1};
    qsort(numbers, 2, sizeof *numbers, [](const void *, const void *) { return getpid(); });
    sleep(100);
    result = 1;
}

NOINLINE void wait_for_input()
{
    int ends[2];
    char line[80];
    if (pipe(ends) == 0)
        result = (size_t)fgets(line, sizeof line, fdopen(ends[0], "r"));
}

NOINLINE void run(const std::string &how)
{
    int numbers[] = {2, 1};
    static std::once_flag once;
    leave_dead_frames(6);
    if (how == "callback")
        qsort(numbers, 2, sizeof *numbers, compare_badly);
    if (how == "at-exit") {
        atexit(fail_at_exit);
        exit(0);
    }
    if (how == "once")
        std::call_once(once, fail_at_exit);
    if (how == "below-dead-frames")
        print_below_dead_frames();
    if (how == "tail-call")
        result = leave_by_tail_call();
    if (how == "handler-leaves") {
        struct sigaction action = {};
        action.sa_handler = raise_again;
        action.sa_flags = SA_NODEFER;
        sigaction(SIGSEGV, &action, nullptr);
        fault(nullptr);
    }
    if (how == "empty-function")
        std::function<void()>()();
    if (how == "no-memory")
        nowhere = new char[result << 58];
    if (how == "thrown-within")
        result = std::string(how).replace(how.size() + result, 1, 2, 'x').size();
    if (how == "thrown-deep-within")
        std::locale("no such locale");
    if (how == "below-dead-handler") {
        signal(SIGUSR1, ignore_signal);
        raise(SIGUSR1);
        abort_below_dead_handler();
    }
    if (how == "after-assertion") {
        survive_assertion();
        throw std::runtime_error("later");
    }
    if (how == "aborted-again") {
        struct sigaction action = {};
        action.sa_handler = raise_again;
        action.sa_flags = SA_NODEFER;
        sigaction(SIGABRT, &action, nullptr);
        fail_at_exit();
    }
    if (how == "idle-threads") {
        for (auto idle : {wait_for_notice, sleep_after_callbacks, wait_for_input})
            std::thread(idle).detach();
        settle();
        fault(nullptr);
    }
    if (how == "guarded-stack")
        fault_on_guarded_stack();
}

int main(int, char **argv)
{
    if (argv[2])
        std::thread(run, argv[1]).join();
    else
        run(argv[1]);
    return 0;
}
