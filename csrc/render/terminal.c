#include "render/terminal.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/vec.h"

/* Controls, formatting characters such as U+202E (which reverses what follows), spaces other than
 * U+0020, and private use. iswprint depends on the locale, and lets the second kind through. */
static const Range UNPRINTABLE[] = {
    {0, 0x1f},          {0x7f, 0xa0},       {0xad, 0xad},        {0x600, 0x605},
    {0x61c, 0x61c},     {0x6dd, 0x6dd},     {0x70f, 0x70f},      {0x890, 0x891},
    {0x8e2, 0x8e2},     {0x1680, 0x1680},   {0x180e, 0x180e},    {0x2000, 0x200f},
    {0x2028, 0x202f},   {0x205f, 0x206f},   {0x3000, 0x3000},    {0xd800, 0xf8ff},
    {0xfdd0, 0xfdef},   {0xfeff, 0xfeff},   {0xfff0, 0xfffb},    {0xfffe, 0xffff},
    {0x110bd, 0x110bd}, {0x110cd, 0x110cd}, {0x13430, 0x1343f},  {0x1bca0, 0x1bca3},
    {0x1d173, 0x1d17a}, {0x40000, 0xe00ff}, {0xe01f0, 0x10ffff},
};

int32_t next_character(const char **at, const char *end)
{
    const uint8_t *bytes = (const uint8_t *)(*at)++;
    if (*bytes < 0x80)
        return *bytes;
    int more = *bytes >= 0xf0 ? 3 : *bytes >= 0xe0 ? 2 : 1;
    if (*bytes < 0xc2 || *bytes > 0xf4 || end - *at < more)
        return -1;
    int32_t code = *bytes & (0x3f >> more);
    for (int i = 1; i <= more; i++) {
        if (bytes[i] >> 6 != 2)
            return -1;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    if (code < (int32_t[]){0x80, 0x800, 0x10000}[more - 1] || code > 0x10ffff ||
        code >> 11 == 0xd800 >> 11)
        return -1;
    *at += more;
    return code;
}

static size_t append_escape(Text *text, uint32_t code)
{
    size_t before = text->size;
    if (code == '\t' || code == '\n' || code == '\r')
        text_add(text, code == '\t' ? "\\t" : code == '\n' ? "\\n" : "\\r");
    else
        text_printf(text, code < 0x100 ? "\\x%02x" : code < 0x10000 ? "\\u%04x" : "\\U%08x", code);
    return text->size - before;
}

size_t append_printable(Text *text, const char *bytes, size_t size)
{
    size_t width = 0;
    for (const char *at = bytes, *end = bytes + size; at < end;) {
        const char *start = at;
        while (at < end && *at >= ' ' && *at <= '~')
            at++;
        if (at > start) {
            text_append(text, start, (size_t)(at - start));
            width += (size_t)(at - start);
            continue;
        }
        int32_t code = next_character(&at, end);
        const Range *near =
            floor_by_key(UNPRINTABLE, COUNT_OF(UNPRINTABLE), sizeof *near, (uint64_t)code);
        if (code < 0 || (uint64_t)code <= near->end) {
            width += append_escape(text, code < 0 ? (uint8_t)*start : (uint32_t)code);
        } else {
            text_append(text, start, (size_t)(at - start));
            width++;
        }
    }
    return width;
}

size_t printable_width(const char *string)
{
    AUTO_FREE Text text = {0};
    return paint((Terminal){&text}, PLAIN, string);
}

size_t paint(Terminal terminal, Style style, const char *string)
{
    static const char *const codes[] = {
        [ALARM] = "\033[1;31m",        [HEADING] = "\033[1m",    [FUNCTION] = "\033[33m",
        [OWN_FUNCTION] = "\033[1;33m", [FILE_NAME] = "\033[32m", [FAINT] = "\033[2m"};
    if (!string || !*string)
        return 0;
    bool coloured = terminal.colour && style != PLAIN;
    if (coloured)
        text_add(terminal.text, codes[style]);
    size_t width = append_printable(terminal.text, string, strlen(string));
    if (coloured)
        text_add(terminal.text, "\033[0m");
    return width;
}

void paint_line(Terminal terminal, const char *indent, Style style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE Text line = {0};
    text_vprintf(&line, format, arguments);
    va_end(arguments);
    text_add(terminal.text, indent);
    paint(terminal, style, line.bytes);
    text_add(terminal.text, "\n");
}

void paint_wrapped(Terminal terminal, const char *indent, Style style, const char *sentence)
{
    for (const char *start = sentence; *start;) {
        const char *more = start == sentence ? "" : "  ";
        size_t taken = strlen(indent) + strlen(more), length = strlen(start);
        if (terminal.width > taken && length > terminal.width - taken) {
            const char *space = memrchr(start, ' ', terminal.width - taken + 1);
            length = space ? (size_t)(space - start) : strcspn(start, " ");
        }
        text_add(terminal.text, indent);
        paint_line(terminal, more, style, "%.*s", (int)length, start);
        start += length + (start[length] == ' ');
    }
}

void append_spaces(Text *text, size_t count)
{
    static const char spaces[] = "                                ";
    for (size_t piece; (piece = min_u64(count, sizeof spaces - 1)); count -= piece)
        text_append(text, spaces, piece);
}

void end_line(Text *text)
{
    while (text->size && text->bytes[text->size - 1] == ' ')
        text_truncate(text, text->size - 1);
    text_add(text, "\n");
}

Grouped grouped(uint64_t number)
{
    Grouped result = number < 1000 ? (Grouped){0} : grouped(number / 1000);
    size_t used = strlen(result.text);
    snprintf(result.text + used, sizeof result.text - used, used ? ",%03u" : "%u",
             (unsigned)(number % 1000));
    return result;
}
