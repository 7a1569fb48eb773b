/* Lets Debian's static libraries, which were built for glibc, link with musl. For tests only. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <sys/types.h>
#include <unistd.h>

/* A checking function takes the size of the buffer last, so the plain one can ignore it. */
#define UNCHECKED(name) __asm__(".globl __" #name "_chk\n__" #name "_chk: jmp " #name)
UNCHECKED(memcpy);
UNCHECKED(read);
UNCHECKED(realpath);
UNCHECKED(stpcpy);
UNCHECKED(strcat);
UNCHECKED(strcpy);
UNCHECKED(strncpy);

#define PRINT_WITH(call)                                                                           \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    int length = call;                                                                             \
    va_end(arguments);                                                                             \
    return length

int __snprintf_chk(char *to, size_t size, int flag, size_t room, const char *format, ...)
{
    PRINT_WITH(vsnprintf(to, size, format, arguments));
}

int __sprintf_chk(char *to, int flag, size_t room, const char *format, ...)
{
    PRINT_WITH(vsprintf(to, format, arguments));
}

int __asprintf_chk(char **to, int flag, const char *format, ...)
{
    PRINT_WITH(vasprintf(to, format, arguments));
}

int __fprintf_chk(FILE *to, int flag, const char *format, ...)
{
    PRINT_WITH(vfprintf(to, format, arguments));
}

int __vsnprintf_chk(char *to, size_t size, int flag, size_t room, const char *format, va_list rest)
{
    return vsnprintf(to, size, format, rest);
}

int __vsprintf_chk(char *to, int flag, size_t room, const char *format, va_list rest)
{
    return vsprintf(to, format, rest);
}

int __open_2(const char *path, int flags)
{
    return open(path, flags);
}

int __openat_2(int folder, const char *path, int flags)
{
    return openat(folder, path, flags);
}

void *rawmemchr(const void *start, int byte)
{
    return memchr(start, byte, (size_t)-1 / 2);
}

unsigned gnu_dev_major(dev_t device)
{
    return major(device);
}

unsigned gnu_dev_minor(dev_t device)
{
    return minor(device);
}

dev_t gnu_dev_makedev(unsigned high, unsigned low)
{
    return makedev(high, low);
}

void arc4random_buf(void *buffer, size_t size)
{
    if (getentropy(buffer, size) != 0)
        abort();
}

void error(int status, int number, const char *format, ...)
{
    abort();
}
