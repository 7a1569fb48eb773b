/* Installs the handler as it is loaded, on top of whatever its host has installed. */
#include <gdbext/handler.h>
#include <stdlib.h>

__attribute__((constructor)) static void install(void)
{
    if (gdbext_handler_install(0) != 0)
        exit(99);
}
