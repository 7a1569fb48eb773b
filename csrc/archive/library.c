#include "archive/library.h"

#include <dlfcn.h>
#include <pthread.h>

static const char *library_path = "libarchive.so.13";
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Libarchive functions;
static bool is_loaded;

void libarchive_set_path(const char *path)
{
    library_path = path;
}

static bool load(void)
{
    void *library = dlopen(library_path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    bool found = library != NULL;
#define FIND(name)                                                                                 \
    found = found && (functions.archive_##name = dlsym(library, "archive_" #name)) != NULL;
    LIBARCHIVE_FUNCTIONS(FIND)
#undef FIND
    if (found)
        functions.utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", 0);
    return found;
}

const Libarchive *libarchive_load(Error *error)
{
    pthread_mutex_lock(&lock);
    bool ready = is_loaded = is_loaded || load();
    pthread_mutex_unlock(&lock);
    if (!ready)
        error_set(
            error, ERROR_SYSTEM,
            "is an archive, and the library that reads archives cannot be loaded: %s; install "
            "gdbext again",
            dlerror());
    return ready ? &functions : NULL;
}
