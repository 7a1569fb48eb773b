#include "layout/fatal_line.h"

enum { PLACE_MAX = 1024 };

/* Past the date, the time and the thread, or NULL. */
static const char *skip_numbers(const char *at, const char *end)
{
    for (const char *separator = " ::. "; *separator; separator++) {
        const char *first = at;
        while (at < end && *at >= '0' && *at <= '9')
            at++;
        if (at == first || at == end || *at++ != *separator)
            return NULL;
    }
    while (at < end && *at == ' ')
        at++;
    return at < end && *at >= '0' && *at <= '9' ? at : NULL;
}

/* Up to `stop` or the line's end, and over at most `limit` bytes. */
static const char *skip_to(const char *at, const char *end, char stop, size_t limit)
{
    for (; limit && at < end && *at && *at != '\n' && *at != stop; limit--)
        at++;
    return at;
}

bool fatal_line_find(const char *bytes, size_t size, FatalLine *line)
{
    const char *end = bytes + size;
    /* Not memchr: a sanitizer intercepts it, and would take a search of the heap for a bug. */
    for (const char *start = bytes; start < end; start++) {
        if (*start != 'F')
            continue;
        const char *at = skip_numbers(start + 1, end);
        at = at ? skip_to(at, end, ']', PLACE_MAX) : end;
        if (end - at < 2 || at[0] != ']' || at[1] != ' ')
            continue;
        const char *text = at + 2, *text_end = skip_to(text, end, '\n', FATAL_TEXT_MAX);
        *line = (FatalLine){start - bytes, text - bytes, text_end - bytes};
        return true;
    }
    return false;
}
