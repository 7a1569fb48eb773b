/* The byte order marks that Windows tools put at the start of text. */
#pragma once

#include <stdbool.h>
#include <string.h>

/* `text` ends with a NUL, or has at least three bytes. */
static inline const char *skip_bom(const char *text)
{
    return text + (strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
}

static inline bool has_utf16_bom(const void *bytes, size_t size)
{
    return size > 1 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0);
}
