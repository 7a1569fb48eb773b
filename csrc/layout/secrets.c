#include "layout/secrets.h"

#include <string.h>

enum {
    PIECE = 8,
    SHORTEST_VALUE = 6,
    HASHES = 2,
    /* Not zero: a return address that an argument has overwritten must still look overwritten. */
    FILLER = 'x',
};

/* By the piece's first SHORTEST_VALUE bytes. */
static size_t filter_bit(const Secrets *secrets, uint64_t piece, int hash)
{
    static const uint64_t FACTORS[HASHES] = {0x9e3779b97f4a7c15, 0xc2b2ae3d27d4eb4f};
    return ((piece << 8 * (PIECE - SHORTEST_VALUE)) * FACTORS[hash] >> 40) &
           (8 * secrets->filter_size - 1);
}

void secrets_learn(Secrets *secrets)
{
    for (size_t at = 0; at + SHORTEST_VALUE <= secrets->text.size; at++) {
        uint64_t piece = 0;
        memcpy(&piece, secrets->text.bytes + at, SHORTEST_VALUE);
        for (int hash = 0; hash < HASHES; hash++) {
            size_t bit = filter_bit(secrets, piece, hash);
            secrets->filter[bit / 8] |= 1 << bit % 8;
        }
    }
}

static bool passes_filter(const Secrets *secrets, uint64_t piece)
{
    for (int hash = 0; hash < HASHES; hash++) {
        size_t bit = filter_bit(secrets, piece, hash);
        if (!(secrets->filter[bit / 8] >> bit % 8 & 1))
            return false;
    }
    return true;
}

static const uint8_t *find(Reader text, const void *bytes, size_t size)
{
    return text.size ? memmem(text.bytes, text.size, bytes, size) : NULL;
}

/* As "hunter2" is in `PASSWORD=hunter2` and in `-p hunter2`. */
static bool is_whole_value(const Secrets *secrets, const uint8_t *bytes, size_t size)
{
    uint8_t framed[PIECE + 1] = {'='};
    memcpy(framed + 1, bytes, size);
    if (find(secrets->text, framed, size + 2))
        return true;
    framed[0] = 0;
    return find(secrets->text, framed, size + 2);
}

/* How many of the piece's first bytes are a copy. `*last` is where in the text the piece before it
 * was found, which saves searching for each piece of a long copy. */
static size_t copied_length(const Secrets *secrets, uint64_t piece, const uint8_t **last)
{
    if (!(piece & 0xff) || !passes_filter(secrets, piece))
        return 0;
    uint8_t bytes[PIECE];
    size_t zeros = 0, length = 0;
    memcpy(bytes, &piece, PIECE);
    for (size_t i = 0; i < PIECE; i++)
        zeros += !bytes[i];
    /* A piece may span the ends of strings. With more zeros it is a number, or a pointer. */
    if (bytes[PIECE - 1] && zeros <= 2) {
        bool goes_on = *last && *last + PIECE < secrets->text.bytes + secrets->text.size &&
                       memcmp(*last + 1, bytes, PIECE) == 0;
        *last = goes_on ? *last + 1 : find(secrets->text, bytes, PIECE);
        length = *last ? PIECE : 0;
    }
    for (size_t size = PIECE - 1; !length && size >= SHORTEST_VALUE; size--)
        length = !memchr(bytes, 0, size) && is_whole_value(secrets, bytes, size) ? size : 0;
    return length && !find(secrets->published, bytes, length) ? length : 0;
}

void secrets_blank(const Secrets *secrets, uint64_t before, uint8_t *bytes, size_t size,
                   uint64_t after)
{
    const uint8_t *last = NULL;
    uint64_t piece = before;
    size_t to_blank = 0;
    /* `piece` is the 8 bytes before `end`. Its first one is overwritten only once it is passed. */
    for (size_t end = 1; end < size + PIECE; end++) {
        uint8_t next = end <= size ? bytes[end - 1] : (uint8_t)(after >> 8 * (end - 1 - size));
        piece = piece >> 8 | (uint64_t)next << 56;
        size_t length = copied_length(secrets, piece, &last);
        to_blank = length > to_blank ? length : to_blank;
        if (to_blank && end >= PIECE && bytes[end - PIECE])
            bytes[end - PIECE] = FILLER;
        to_blank -= to_blank > 0;
    }
}
