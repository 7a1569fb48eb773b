/* Under ThreadSanitizer, a library that libcurl loads hangs in its destructor, in freelocale. */
#include <stdlib.h>
#include <unistd.h>

static void leave(void)
{
    _exit(0);
}

__attribute__((constructor)) static void skip_destructors(void)
{
    atexit(leave);
}
