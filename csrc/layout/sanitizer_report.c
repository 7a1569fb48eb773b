#include "layout/sanitizer_report.h"

#include <string.h>

static const char *find(const char *from, const char *end, const char *words)
{
    size_t length = strlen(words);
    for (; from && (size_t)(end - from) >= length; from++) {
        if (*from == *words && memcmp(from, words, length) == 0)
            return from;
    }
    return NULL;
}

size_t sanitizer_history_end(const char *report, size_t size)
{
    const char *end = report + strnlen(report, size);
    const char *place = find(report, end, " is located ");
    if (!place || find(place + 1, end, " is located "))
        return 0;
    const char *gap = find(find(place, end, "allocated by thread T"), end, "\n\n");
    return gap ? (size_t)(gap + 2 - report) : 0;
}
