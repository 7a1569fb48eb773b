#include "log/earlier_lines.h"

EarlierLines earlier_lines(const char *history, const char *present)
{
    return (EarlierLines){allocated(malloc(sizeof(Line))),
                          present - min_u64((size_t)(present - history), LAST_WORDS_REACH),
                          present};
}

const char *earlier_line(EarlierLines *lines)
{
    while (lines->line && lines->end > lines->start) {
        const char *text_end = lines->end - 1;
        while (text_end > lines->start && text_end[-1] == '\r')
            text_end--;
        const char *start = line_start(lines->start, text_end);
        line_clean(lines->line, start, (size_t)(lines->end - start));
        lines->end = start;
        if (*lines->line->text)
            return lines->line->text;
    }
    return NULL;
}
