#include "log/runtime_words.h"

#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/text.h"

/* What follows `phrase` where it starts a word, or NULL. A log may put anything before it. */
static const char *after_words(const char *text, const char *phrase)
{
    for (const char *at = text; (at = strstr(at, phrase)); at++) {
        if (at == text || strchr(" \t\"]", at[-1]))
            return at + strlen(phrase);
    }
    return NULL;
}

bool is_failed_assertion(const char *text)
{
    return strstr(text, "ssertion `") || strstr(text, "ssertion '") ||
           (strstr(text, "Fatal glibc error: ") && strstr(text, "): assertion failed: "));
}

const char *find_line_number(const char *text, const char *ending)
{
    for (const char *colon = text; (colon = strchr(colon, ':')); colon++) {
        size_t digits = strspn(colon + 1, DIGITS);
        if (digits && starts_with(colon + 1 + digits, ending))
            return colon;
    }
    return NULL;
}

/* Before 2.36 it reads like any other: "app: malloc.c:2379: sysmalloc: Assertion `...' failed." A
 * program may have a malloc.c too, so the function has to be glibc's as well. */
static bool is_allocators_assertion(const char *text)
{
    const char *place = after_words(text, "malloc.c:") ?: after_words(text, "arena.c:");
    char function[32];
    if (place && strstr(text, "Fatal glibc error: "))
        return true;
    return place && sscanf(place, "%*[0-9]: %31[^:]", function) == 1 &&
           (starts_with(function, "_int_") || starts_with(function, "__libc_") ||
            in_word_list("sysmalloc sYSMALLOc munmap_chunk mremap_chunk _mid_memalign mtrim "
                         "heap_trim tcache_get tcache_put",
                         function));
}

bool is_heap_complaint(const char *text)
{
    static const char *const openings[] = {"double free or corruption",
                                           "corrupted size vs. prev_size",
                                           "corrupted double-linked list",
                                           "invalid fastbin entry",
                                           "break adjusted to free malloc space",
                                           "malloc: top chunk is corrupt",
                                           "malloc_check_get_size: memory corruption",
                                           "Fatal glibc error: malloc assertion failure"};
    static const char *const functions[] = {
        "malloc(): ",       "free(): ",          "realloc(): ",
        "munmap_chunk(): ", "mremap_chunk(): ",  "malloc_consolidate(): ",
        "int_mallinfo(): ", "__malloc_info(): ", "tcache_thread_shutdown(): "};
    /* A program's own perror("malloc()") continues with other words than these. */
    static const char *const faults[] = {"invalid ",          "corrupt",     "unaligned ",
                                         "double free ",      "mismatching", "too many chunks",
                                         "memory corruption", NULL};
    if (is_failed_assertion(text))
        return is_allocators_assertion(text);
    for (size_t i = 0; i < COUNT_OF(openings); i++) {
        if (after_words(text, openings[i]))
            return true;
    }
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        if (contains_any(after_words(text, functions[i]), faults))
            return true;
    }
    return false;
}

size_t finding_length(const char *line)
{
    size_t length = strcspn(line, "\n\x1b");
    const char *registers = memmem(line, length, " at pc ", strlen(" at pc "));
    return registers ? (size_t)(registers - line) : length;
}

const char *check_that_says(const char *finding)
{
    static const struct {
        const char *words, *more_words, *check;
    } checks[] = {
        {"integer overflow: ", " + ", "add overflow"},
        {"integer overflow: ", " - ", "sub overflow"},
        {"integer overflow: ", " * ", "mul overflow"},
        {"negation of ", "", "negate overflow"},
        {"division ", "", "divrem overflow"},
        {"shift ", "", "shift out of bounds"},
        {"out of bounds for type", "", "out of bounds"},
        {"null pointer passed as argument", "", "nonnull arg"},
        {"null pointer of type", "", "type mismatch"},
        {"misaligned address", "", "type mismatch"},
        {"with insufficient space", "", "type mismatch"},
        {"load of value ", "", "load invalid value"},
        {"outside the range of representable values", "", "float cast overflow"},
        {"an unreachable program point", "", "builtin unreachable"},
        {"without returning a value", "", "missing return"},
    };
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        if (strstr(finding, checks[i].words) && strstr(finding, checks[i].more_words))
            return checks[i].check;
    }
    return NULL;
}
