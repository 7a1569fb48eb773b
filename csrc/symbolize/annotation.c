#include "symbolize/annotation.h"

#include "log/line.h"

/* Whether all is printable ASCII, eight bytes at a time: names of templates run to kilobytes. */
static bool is_plain(const char *name, size_t size)
{
    const uint64_t ones = UINT64_MAX / 0xff;
    uint64_t odd = 0, word;
    for (size_t at = 0; at < size; at += sizeof word) {
        word = ones * ' ';
        if (size >= sizeof word)
            memcpy(&word, name + min_u64(at, size - sizeof word), sizeof word);
        else
            memcpy(&word, name, size);
        odd |= (word - ones * ' ') | (word + ones) | word;
    }
    return !(odd & ones * 0x80);
}

/* A name must not act on a terminal. U+0080 to U+009F are controls too. */
static void append_inert(Text *text, const char *name)
{
    size_t size = strlen(name);
    if (is_plain(name, size)) {
        text_append(text, name, size);
        return;
    }
    for (const unsigned char *at = (const unsigned char *)name;;) {
        const unsigned char *start = at;
        while (*at >= ' ' && *at != 0x7f && !(at[0] == 0xc2 && at[1] < 0xa0))
            at++;
        text_append(text, start, (size_t)(at - start));
        if (!*at)
            return;
        if (*at == 0xc2 && at[1] >= 0x80)
            at++;
        text_printf(text, "\\x%02x", *at++);
    }
}

static void append_number(Text *text, uint32_t number)
{
    char digits[12], *first = digits + sizeof digits;
    for (; number; number /= 10)
        *--first = (char)('0' + number % 10);
    *--first = ':';
    text_append(text, first, (size_t)(digits + sizeof digits - first));
}

static void start_line(Text *text, const LineEnd *line, const char *mark)
{
    text_add(text, line->tail);
    text_add(text, strpbrk(line->tail, "\r\n") ? "" : "\n");
    text_add(text, line->prefix);
    text_add(text, "        ");
    text_add(text, mark);
}

void annotate(Text *text, const Location *location, const LineEnd *line)
{
    if (line->row_place == LATER_IN_ROW)
        start_line(text, line, CALLER_MARK);
    else
        text_add(text, ANSWER_MARK);
    for (const SourceFrame *frame = location->frames; frame < location->frames + location->count;
         frame++) {
        if (frame > location->frames)
            start_line(text, line, INLINED_MARK);
        append_inert(text, frame->function ?: "??");
        if (frame->file) {
            text_add(text, " at ");
            append_inert(text, frame->file);
        }
        if (frame->file && frame->line)
            append_number(text, frame->line);
    }
    wrap_text(text, line->wrapping);
}
