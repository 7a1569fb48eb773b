// Two coroutines whose exceptions end in the same promise.
#include <coroutine>
#include <stdexcept>

struct Task {
    struct promise_type {
        Task get_return_object()
        {
            return {};
        }
        std::suspend_never initial_suspend()
        {
            return {};
        }
        std::suspend_never final_suspend() noexcept
        {
            return {};
        }
        void return_void()
        {
        }
        void unhandled_exception()
        {
            std::terminate();
        }
    };
};

Task pay()
{
    throw std::runtime_error("declined");
    co_return;
}

Task ship()
{
    throw std::runtime_error("no address");
    co_return;
}

int main(int, char **argv)
{
    argv[1][0] == 'p' ? pay() : ship();
}
