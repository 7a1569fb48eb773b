/* Has a SIGSEGV handler of its own, which acts as the argument says, before gdbext's. */
#include <gdbext/handler.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef JUMPS
#include <setjmp.h>
static sigjmp_buf escape;
#endif

static const char *mode;
static int *volatile nowhere;
static volatile char *page;
static struct sigaction older;

static int is(const char *name)
{
    return strcmp(mode, name) == 0;
}

static void own_handler(int number, siginfo_t *info, void *context)
{
    if (page && info->si_addr == page) {
        mprotect((void *)page, 4096, PROT_READ | PROT_WRITE);
        return;
    }
#ifdef JUMPS
    siglongjmp(escape, 1);
#endif
    if (!is("mends-and-ignores") && write(STDERR_FILENO, "own handler\n", 12) < 0)
        return;
    if (is("exits"))
        _exit(42);
    if (is("aborts"))
        abort();
    if (strncmp(mode, "chains", 6) == 0 && older.sa_handler == SIG_DFL)
        signal(number, SIG_DFL);
    else if (is("chains"))
        older.sa_sigaction(number, info, context);
    else if (is("chains-without-details"))
        older.sa_sigaction(number, NULL, NULL);
    if (is("restores")) {
        sigaction(number, &older, NULL);
        raise(number);
    }
    if (is("resets") || is("raises") || is("mends"))
        signal(number, SIG_DFL);
    if (is("raises"))
        raise(number);
}

int main(int count, char **arguments)
{
    mode = arguments[1];
    struct sigaction action = {.sa_sigaction = own_handler, .sa_flags = SA_SIGINFO};
    if (is("once"))
        action.sa_flags |= SA_RESETHAND;
    if (count > 2 && strcmp(arguments[2], "install-first") == 0)
        gdbext_handler_install(0);
    sigaction(SIGSEGV, &action, &older);
    if (count > 2 && (older.sa_handler == SIG_DFL) == (strcmp(arguments[2], "install-first") == 0))
        return 96;
    struct sigaction seen;
    sigaction(SIGSEGV, NULL, &seen);
    if (seen.sa_sigaction != own_handler || (seen.sa_flags & action.sa_flags) != action.sa_flags)
        return 97;
    if (count == 2 && (gdbext_handler_install(0) != 0 || gdbext_handler_install(0) != 0))
        return 99;

    if (is("mends") || is("mends-and-ignores")) {
        page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (int i = 0; i < 2000; i++) {
            mprotect((void *)page, 4096, PROT_NONE);
            *page = 1;
        }
        fputs("mended\n", stderr);
    }
#ifdef JUMPS
    for (volatile int i = 0; i < 100; i++)
        if (!sigsetjmp(escape, 1))
            *nowhere = 1;
    return 0;
#endif
    *nowhere = 1;
    return 98;
}
