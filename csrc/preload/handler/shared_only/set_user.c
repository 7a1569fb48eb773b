/* Wraps the functions that change the user. Only the shared library has this file: in a static
 * program it would replace libc's functions, which also change the user of every other thread. */
#include <dlfcn.h>

#include "preload/handler/system.h"
#include "preload/handler/user_folders.h"

static int (*_Atomic next_setuid)(uid_t), (*_Atomic next_seteuid)(uid_t);
static int (*_Atomic next_setreuid)(uid_t, uid_t), (*_Atomic next_setresuid)(uid_t, uid_t, uid_t);

/* dlsym is not for a child of fork, but another library's constructor may come first. */
__attribute__((constructor)) static void find_next_functions(void)
{
    if (next_setresuid)
        return;
    next_setuid = dlsym(RTLD_NEXT, "setuid");
    next_seteuid = dlsym(RTLD_NEXT, "seteuid");
    next_setreuid = dlsym(RTLD_NEXT, "setreuid");
    next_setresuid = dlsym(RTLD_NEXT, "setresuid");
}

static void prepare_for(uid_t effective)
{
    find_next_functions();
    user_folders_prepare(effective);
}

EXPORTED int setuid(uid_t user)
{
    prepare_for(user);
    return next_setuid(user);
}

EXPORTED int seteuid(uid_t effective)
{
    prepare_for(effective);
    return next_seteuid(effective);
}

EXPORTED int setreuid(uid_t real, uid_t effective)
{
    prepare_for(effective);
    return next_setreuid(real, effective);
}

EXPORTED int setresuid(uid_t real, uid_t effective, uid_t saved)
{
    prepare_for(effective);
    return next_setresuid(real, effective, saved);
}
