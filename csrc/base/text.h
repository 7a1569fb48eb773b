/* A growable byte string, and helpers for C strings. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"

/* Zeroed, it is empty. When memory runs out `failed` is set and later appends do nothing. */
typedef struct {
    char *bytes; /* NUL-terminated once anything is appended; first, so that AUTO_FREE applies */
    size_t size, capacity;
    bool failed;
} Text;

void text_append(Text *text, const void *bytes, size_t size);
void text_add(Text *text, const char *string);
void text_printf(Text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
void text_vprintf(Text *text, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));
/* A surrogate that stands for an undecodable byte becomes that byte again. */
void append_utf8(Text *text, uint32_t character);
void text_append_leb128(Text *text, uint64_t number);
void text_truncate(Text *text, size_t size);
void text_drop_start(Text *text, size_t size);
const char *text_string(const Text *text); /* never NULL */

bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);
bool same_text(const char *a, const char *b); /* false if either is NULL */
/* The lists end with NULL. False if `text` is NULL. */
bool starts_with_any(const char *text, const char *const *prefixes);
bool contains_any(const char *text, const char *const *parts);
/* Whether `word` is one of the space-separated words of `list`. */
bool in_word_list(const char *list, const char *word);
const char *base_name(const char *path);
/* Of what comes before the base name, with the slash. It is an int, for "%.*s". */
int folder_length(const char *path);
/* `hex` takes 2 * size + 1 bytes. */
void to_hex(const void *bytes, size_t size, char *hex);
