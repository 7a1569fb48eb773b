// Installs glog's failure handler, and crashes in a second thread.
#include <cstdlib>
#include <glog/logging.h>
#include <thread>

static int *volatile nowhere;

extern "C" __attribute__((noinline)) void t_worker(bool aborts)
{
    if (aborts)
        abort();
    *nowhere = 1;
}

int main(int, char **arguments)
{
    google::InstallFailureSignalHandler();
    std::thread(t_worker, arguments[1][0] == 'a').join();
}
