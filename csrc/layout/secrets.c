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

static void learn(Secrets *secrets, Reader text)
{
    for (size_t at = 0; at + SHORTEST_VALUE <= text.size; at++) {
        uint64_t piece = 0;
        memcpy(&piece, text.bytes + at, SHORTEST_VALUE);
        for (int hash = 0; hash < HASHES; hash++) {
            size_t bit = filter_bit(secrets, piece, hash);
            secrets->filter[bit / 8] |= 1 << bit % 8;
        }
    }
}

void secrets_learn(Secrets *secrets)
{
    learn(secrets, secrets->text);
    learn(secrets, secrets->moved);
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

/* A value is "hunter2" in `KEY=hunter2`, `-p hunter2`, `-phunter2` and `db://bob:hunter2@host`. */
static bool has_value(Reader text, const uint8_t *bytes, size_t size)
{
    static const char SEPARATORS[] = "=:@;&, \"'"; /* strchr finds the zero too */
    const uint8_t *first = text.bytes, *end = first + text.size;
    for (const uint8_t *at; (at = find(text, bytes, size));
         text = reader_over(at + 1, end - at - 1)) {
        bool follows_option = at - first >= 3 && at[-2] == '-' && (!at[-3] || at[-3] == ' ');
        if ((at == first || follows_option || strchr(SEPARATORS, at[-1])) &&
            (at + size == end || strchr(SEPARATORS, at[size])))
            return true;
    }
    return false;
}

/* `*rest` is the text after the start of the piece before, which saves searching for each piece of
 * a long copy. */
static bool has_piece(const Secrets *secrets, const uint8_t *bytes, Reader *rest)
{
    const Reader texts[] = {*rest, secrets->text, secrets->moved};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        const uint8_t *at = find(texts[i], bytes, PIECE);
        if (at) {
            *rest = reader_over(at + 1, texts[i].bytes + texts[i].size - at - 1);
            return true;
        }
    }
    return false;
}

/* How many of the piece's first bytes are a copy. */
static size_t copied_length(const Secrets *secrets, uint64_t piece, Reader *rest)
{
    if (!(piece & 0xff) || !passes_filter(secrets, piece))
        return 0;
    uint8_t bytes[PIECE];
    size_t zeros = 0, length = 0;
    memcpy(bytes, &piece, PIECE);
    for (size_t i = 0; i < PIECE; i++)
        zeros += !bytes[i];
    /* A piece may span the ends of strings. With more zeros it is a number, or a pointer. */
    if (bytes[PIECE - 1] && zeros <= 2 && has_piece(secrets, bytes, rest))
        length = PIECE;
    for (size_t size = PIECE - 1; !length && size >= SHORTEST_VALUE; size--) {
        if (!memchr(bytes, 0, size) &&
            (has_value(secrets->text, bytes, size) || has_value(secrets->moved, bytes, size)))
            length = size;
    }
    return length && !find(secrets->published, bytes, length) ? length : 0;
}

void secrets_blank(const Secrets *secrets, uint64_t before, uint8_t *bytes, size_t size,
                   uint64_t after)
{
    Reader rest = {0};
    uint64_t piece = before;
    size_t to_blank = 0;
    /* `piece` is the 8 bytes before `end`. Its first one is overwritten only once it is passed. */
    for (size_t end = 1; end < size + PIECE; end++) {
        uint8_t next = end <= size ? bytes[end - 1] : (uint8_t)(after >> 8 * (end - 1 - size));
        piece = piece >> 8 | (uint64_t)next << 56;
        size_t length = copied_length(secrets, piece, &rest);
        to_blank = length > to_blank ? length : to_blank;
        if (to_blank && end >= PIECE && bytes[end - PIECE])
            bytes[end - PIECE] = FILLER;
        to_blank -= to_blank > 0;
    }
}
