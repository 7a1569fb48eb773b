#include "cause/pointer_arguments.h"

#include "base/cleanup.h"
#include "base/text.h"

/* glibc chooses among versions of these, so a call's target does not show which one runs. */
const char *pointer_arguments_of(const char *function)
{
    static const struct {
        const char *arguments, *functions;
    } groups[] = {
        {"r",
         "strlen strnlen strchr strchrnul strrchr index rindex memchr memrchr rawmemchr wcslen "
         "wcsnlen wcschr wcsrchr wmemchr"},
        {"rr", "strcmp strncmp strcasecmp strncasecmp strcoll memcmp bcmp __memcmpeq strstr strspn "
               "strcspn strpbrk wcscmp wcsncmp wmemcmp"},
        {"wr", "memcpy memmove mempcpy strcpy stpcpy strncpy stpncpy wcscpy wmemcpy __memcpy_chk "
               "__memmove_chk __mempcpy_chk __strcpy_chk __stpcpy_chk __strncpy_chk"},
        {"ur", "strcat strncat __strcat_chk"},
        {"w", "memset bzero explicit_bzero wmemset __memset_chk"},
        {"u", "pthread_mutex_lock pthread_mutex_trylock pthread_mutex_unlock pthread_spin_lock "
              "pthread_rwlock_rdlock pthread_rwlock_wrlock pthread_rwlock_unlock"},
    };
    for (size_t i = 0; function && i < COUNT_OF(groups); i++) {
        if (in_word_list(groups[i].functions, function))
            return groups[i].arguments;
    }
    return NULL;
}
