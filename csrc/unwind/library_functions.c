#include "unwind/library_functions.h"

#include "base/text.h"
#include "dump/runtimes.h"

Habits habits_of(const Module *module, const char *function)
{
    static const char ending[] = "abort __assert_fail __assert_perror_fail __stack_chk_fail "
                                 "__chk_fail exit _exit _Exit quick_exit err errx verr verrx "
                                 "__cxa_call_terminate _ZSt9terminatev "
                                 "_ZSt21__glibcxx_assert_failPKciS0_S0_";
    static const char small[] =
        "malloc calloc realloc free memcpy memmove memset memcmp bcmp memchr "
        "strlen strnlen strcmp strncmp strcpy stpcpy strncpy strcat strchr "
        "strrchr strdup __memcpy_chk __memset_chk __errno_location "
        "__tls_get_addr __ctype_b_loc";
    /* operator new and delete, and the mutexes */
    static const char *const small_families[] = {"_Znw", "_Zna",           "_Zdl",
                                                 "_Zda", "pthread_mutex_", NULL};
    /* Parts of names, so that `exit` covers quick_exit and pthread_exit. */
    static const char *const calling_back[] = {
        "start_",         "clone",    "exit",   "sort",    "search",    "tfind",     "tdelete",
        "twalk",          "tdestroy", "lfind",  "ftw",     "fts_",      "glob",      "scandir",
        "once",           "fork",     "dlopen", "dlmopen", "dlclose",   "_dl_",      "dl_iterate",
        "context",        "finalize", "argp_",  "obstack", "backtrace", "call_init", "_dtors",
        "deallocate_tsd", NULL};
    static const char *const waiting[] = {"wait",   "join",   "sleep",     "_lock",
                                          "rdlock", "wrlock", "timedlock", "poll",
                                          "select", "pause",  NULL};
    /* The only program code that these can call is a terminate handler. */
    static const char *const throwing[] = {"_Unwind_Resume", "throw", "_catch", "__cxa_allocate",
                                           NULL};
    static const char *const variadic[] = {"printf", "scanf", "syslog", "open",    "fcntl", "ioctl",
                                           "execl",  "err",   "warn",   "syscall", "prctl", NULL};
    if (!function)
        return (Habits){.may_call_back = true};
    bool is_small = is_runtime_library(module) &&
                    (in_word_list(small, function) || contains_any(function, small_families));
    return (Habits){
        in_word_list(ending, function),
        is_small,
        is_runtime_library(module) && contains_any(function, waiting),
        is_c_library(module) ? contains_any(function, calling_back)
                             : !is_small && !contains_any(function, throwing),
        is_runtime_library(module) && contains_any(function, throwing),
        in_word_list("raise kill pthread_kill tgkill", function),
        contains_any(function, variadic),
    };
}
