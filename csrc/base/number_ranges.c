#include "base/number_ranges.h"

#include <inttypes.h>

void append_ranges(Text *text, Addresses *numbers)
{
    if (!VEC_SORT(numbers))
        return;
    const uint64_t *items = numbers->items;
    for (size_t first = 0, last = 0; first < numbers->count; first = ++last) {
        while (last + 1 < numbers->count && items[last + 1] == items[last] + 1)
            last++;
        text_printf(text, "%s%" PRId64, first ? ", " : "", (int64_t)items[first]);
        if (last > first)
            text_printf(text, "-%" PRId64, (int64_t)items[last]);
    }
}
