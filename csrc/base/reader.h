/* A bounds-checked cursor over untrusted little-endian bytes. A read past the end gives zero and
 * sets `failed`, which stays set: read a whole record, then check once. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const uint8_t *bytes;
    size_t size, position;
    bool failed;
} Reader;

static inline Reader reader_over(const void *bytes, size_t size)
{
    return (Reader){.bytes = bytes, .size = size};
}

static inline size_t reader_left(const Reader *reader)
{
    return reader->size - reader->position;
}

/* The next `size` bytes, or NULL. */
static inline const uint8_t *read_bytes(Reader *reader, uint64_t size)
{
    if (reader->failed || !reader->bytes || size > reader_left(reader)) {
        reader->failed = true;
        return NULL;
    }
    reader->position += size;
    return reader->bytes + reader->position - size;
}

static inline void reader_seek(Reader *reader, uint64_t position)
{
    reader->position = 0;
    read_bytes(reader, position);
}

/* `size` is at most 8. */
static inline uint64_t read_uint(Reader *reader, size_t size)
{
    uint64_t value = 0;
    const uint8_t *bytes = read_bytes(reader, size);
    if (bytes)
        memcpy(&value, bytes, size);
    return value;
}

static inline uint64_t read_uint_at(Reader *reader, uint64_t position, size_t size)
{
    reader_seek(reader, position);
    return read_uint(reader, size);
}

static inline int64_t sign_extend(uint64_t value, unsigned bits)
{
    return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

static inline int64_t read_int(Reader *reader, size_t size)
{
    return sign_extend(read_uint(reader, size), (unsigned)size * 8);
}

static inline uint8_t read_byte(Reader *reader)
{
    if (reader->position < reader->size)
        return reader->bytes[reader->position++];
    reader->failed = true;
    return 0;
}

static inline uint64_t read_leb128(Reader *reader, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned bits = 7; bits <= 70; bits += 7) {
        uint8_t byte = read_byte(reader);
        value |= (uint64_t)(byte & 0x7f) << (bits - 7);
        if (byte < 0x80)
            return is_signed && bits < 64 ? (uint64_t)sign_extend(value, bits) : value;
    }
    reader->failed = true;
    return 0;
}

/* A NUL-terminated string, or NULL. */
static inline const char *read_string(Reader *reader)
{
    size_t left = reader_left(reader);
    size_t length = left ? strnlen((const char *)reader->bytes + reader->position, left) : 0;
    return (const char *)read_bytes(reader, length + 1);
}

static inline const char *read_string_at(Reader reader, uint64_t position)
{
    reader_seek(&reader, position);
    return read_string(&reader);
}

/* The next `size` bytes as a reader of their own, which is empty if they are not there. */
static inline Reader read_slice(Reader *reader, uint64_t size)
{
    const uint8_t *bytes = read_bytes(reader, size);
    return reader_over(bytes, bytes ? size : 0);
}

/* Likewise, all from `position` on. */
static inline Reader reader_from(Reader reader, uint64_t position)
{
    reader_seek(&reader, position);
    return read_slice(&reader, reader_left(&reader));
}
