/* The library's interface, and what it does when it is preloaded. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "gdbext/handler.h"
#include "preload/handler/redact.h"
#include "preload/handler/resets.h"
#include "preload/handler/signal_stacks.h"
#include "preload/handler/signals.h"
#include "preload/handler/stderr.h"
#include "preload/handler/user_folders.h"

static int install(unsigned flags)
{
    static pthread_mutex_t installing = PTHREAD_MUTEX_INITIALIZER;
    static Settings settings;
    pthread_mutex_lock(&installing);
    settings_read(&settings);
    stderr_remember();
    redactor_remember_start_up();
    user_folders_enable(settings.dump_folder);
    settings.sigterm |= flags & GDBEXT_HANDLER_SIGTERM;
    int error = signals_install(&settings);
    pthread_mutex_unlock(&installing);
    if (error || !settings.signal_stacks)
        return error;
    error = signal_stacks_enable();
    return error ? error : signal_stacks_add_this_thread();
}

int gdbext_handler_install(unsigned flags)
{
    if (flags & ~GDBEXT_HANDLER_SIGTERM)
        return EINVAL;
    /* A program with the static library may get the shared one preloaded. Only one must report. */
    int (*preloaded)(unsigned) = dlsym(RTLD_NEXT, "gdbext_handler_install");
    if (preloaded)
        return preloaded(flags);
    dlerror(); /* the failed lookup is not the program's to find */
    resets_reveal();
    return install(flags);
}

int gdbext_handler_protect_thread(void)
{
    return signal_stacks_add_this_thread();
}

/* A program that links the library decides for itself. */
__attribute__((constructor)) static void install_if_preloaded(void)
{
    const char *preloads = getenv("LD_PRELOAD");
    Dl_info self;
    if (!preloads || !dladdr(install_if_preloaded, &self) || !strstr(self.dli_fname, ".so"))
        return;
    int saved_errno = errno;
    const char *slash = strrchr(self.dli_fname, '/');
    if (strstr(preloads, slash ? slash + 1 : self.dli_fname))
        install(0);
    errno = saved_errno;
}
