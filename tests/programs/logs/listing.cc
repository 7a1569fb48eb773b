// Link it with shop.cc. With -DBACKWARD, backward-cpp prints the stack of a crash. Otherwise a
// handler prints what other libraries have to work with, for support/layouts.py to lay out.
#if defined(BACKWARD)
#include <backward.hpp>

static backward::SignalHandling handling;
#else
#include <csignal>
#include <cstdio>
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <unistd.h>

static void on_signal(int number, siginfo_t *info, void *)
{
    void *frames[32];
    int count = backtrace(frames, 32);
    fprintf(stderr, "=%d %d %lx %d\n", number, info->si_code, (long)info->si_addr, getpid());
    for (int i = 0; i < count; i++) {
        Dl_info place;
        link_map *module;
        dladdr1(frames[i], &place, (void **)&module, RTLD_DL_LINKMAP);
        fprintf(stderr, "=%lx %lx %lx %s %s\n", (long)frames[i], module->l_addr,
                (long)place.dli_saddr, place.dli_sname ? place.dli_sname : "-", place.dli_fname);
    }
    signal(number, SIG_DFL);
}

__attribute__((constructor)) static void install()
{
    struct sigaction action = {};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO;
    for (int number : (int[]){SIGSEGV, SIGABRT, SIGFPE})
        sigaction(number, &action, nullptr);
}
#endif
