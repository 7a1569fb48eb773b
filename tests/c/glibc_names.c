/* Lets Debian's static libraries, which were built for glibc, link with musl. For tests only. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void *__memcpy_chk(void *to, const void *from, size_t size, size_t room)
{
    return memcpy(to, from, size);
}
