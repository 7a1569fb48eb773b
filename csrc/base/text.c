#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/vec.h"

void text_append(Text *text, const void *bytes, size_t size)
{
    size_t needed = text->size + size + 1;
    if (needed > text->capacity && !vec_grow((void *)&text->bytes, &text->capacity, needed, 1))
        text->failed = true;
    if (text->failed)
        return;
    if (size)
        memcpy(text->bytes + text->size, bytes, size);
    text->size += size;
    text->bytes[text->size] = '\0';
}

void text_add(Text *text, const char *string)
{
    text_append(text, string, strlen(string));
}

void text_vprintf(Text *text, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    char usual[256], *longer = NULL;
    int size = vsnprintf(usual, sizeof usual, format, arguments);
    if (size >= (int)sizeof usual)
        size = vasprintf(&longer, format, again);
    va_end(again);
    if (size < 0) {
        text->failed = !allocated(NULL);
        return;
    }
    text_append(text, longer ?: usual, (size_t)size);
    free(longer);
}

void text_printf(Text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(text, format, arguments);
    va_end(arguments);
}

void text_append_leb128(Text *text, uint64_t number)
{
    uint8_t bytes[10];
    size_t size = 0;
    for (; number >= 0x80; number >>= 7)
        bytes[size++] = (uint8_t)(number | 0x80);
    bytes[size++] = (uint8_t)number;
    text_append(text, bytes, size);
}

void text_truncate(Text *text, size_t size)
{
    if (size < text->size)
        text->bytes[text->size = size] = '\0';
}

void text_drop_start(Text *text, size_t size)
{
    if (size)
        memmove(text->bytes, text->bytes + size, text->size - size);
    text_truncate(text, text->size - size);
}

const char *text_string(const Text *text)
{
    return text->bytes ? text->bytes : "";
}

bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

bool same_text(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

bool starts_with_any(const char *text, const char *const *prefixes)
{
    while (text && *prefixes && !starts_with(text, *prefixes))
        prefixes++;
    return text && *prefixes;
}

bool contains_any(const char *text, const char *const *parts)
{
    while (text && *parts && !strstr(text, *parts))
        parts++;
    return text && *parts;
}

bool in_word_list(const char *list, const char *word)
{
    size_t length = word ? strlen(word) : 0;
    for (const char *at = list; length && (at = strstr(at, word)); at++) {
        if ((at == list || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
            return true;
    }
    return false;
}

const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

int folder_length(const char *path)
{
    return (int)(base_name(path) - path);
}

void to_hex(const void *bytes, size_t size, char *hex)
{
    static const char digits[] = HEX_DIGITS;
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = ((const uint8_t *)bytes)[i];
        *hex++ = digits[byte >> 4];
        *hex++ = digits[byte & 15];
    }
    *hex = '\0';
}

void append_utf8(Text *text, uint32_t character)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    bool is_byte = character < 0x80 || (character >= 0xdc80 && character <= 0xdcff);
    unsigned tail = is_byte ? 0 : character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    uint8_t bytes[4];
    for (unsigned i = tail; i; i--, character >>= 6)
        bytes[i] = 0x80 | (character & 0x3f);
    bytes[0] = (uint8_t)(leads[tail] | character);
    text_append(text, bytes, tail + 1);
}
