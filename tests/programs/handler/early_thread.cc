// Overflows the stack of a thread that began before the handler was installed. With an argument,
// the thread first asks for a signal stack.
#include <cerrno>
#include <future>
#include <gdbext/handler.h>
#include <thread>

static volatile int forever = 1;

__attribute__((noinline)) static void recurse()
{
    if (forever)
        recurse();
    forever = 1;
}

int main(int count, char **)
{
    std::promise<void> installed;
    std::thread early([&] {
        installed.get_future().wait();
        if (count == 1 || gdbext_handler_protect_thread() == 0)
            recurse();
    });
    if (gdbext_handler_install(64) != EINVAL || gdbext_handler_install(GDBEXT_HANDLER_SIGTERM) != 0)
        return 99;
    installed.set_value();
    early.join();
}
