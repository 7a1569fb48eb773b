/* The format is RFC 1951. */
#include "io/inflate.h"

#include "base/vec.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define RARELY(condition) __builtin_expect(!!(condition), 0)

/* A table's entry has, from its lowest bit: 8 bits for how many it consumes, extra bits included;
 * 4 for the length of its code, or the width of its second level; flags; and 15 for its value. */
enum { SECOND_LEVEL = 1 << 13, BLOCK_END = 1 << 14, SPECIAL = 1 << 15, VALUE_SHIFT = 16 };
static const uint32_t LITERAL = 1U << 31, INVALID = SPECIAL;
enum { END_SYMBOL = 256, LONGEST_SYMBOL = 285, LENGTH_CODES = 19, LENGTH_ROOT_BITS = 7 };

/* Beyond the end of the input it reads zeros, which a step notices when it ends. */
typedef struct {
    const uint8_t *bytes;
    size_t size, position;
    uint64_t word;
    unsigned count; /* of unread bits in `word`; only its low six bits are right */
} Bits;

/* Provides 56 bits. The 8 after them may be looked at, but not consumed. */
ALWAYS_INLINE void refill(Bits *bits)
{
    uint64_t more = 0;
    if (!RARELY(bits->position + sizeof more > bits->size))
        memcpy(&more, bits->bytes + bits->position, sizeof more);
    else
        for (size_t at = bits->size; at > bits->position; at--)
            more = more << 8 | bits->bytes[at - 1];
    bits->word |= more << (bits->count & 63);
    bits->position += (~bits->count & 63) / 8;
    bits->count |= 56;
}

ALWAYS_INLINE unsigned peek(const Bits *bits, unsigned count)
{
    return (unsigned)(bits->word & (((uint64_t)1 << count) - 1));
}

/* Takes a number of bits, or an entry. */
ALWAYS_INLINE void consume(Bits *bits, uint32_t entry)
{
    bits->word >>= entry & 63;
    bits->count -= entry;
}

static unsigned take(Bits *bits, unsigned count)
{
    refill(bits);
    unsigned value = peek(bits, count);
    consume(bits, count);
    return value;
}

ALWAYS_INLINE Bits bits_of(const Inflater *inflater)
{
    Bits bits = {inflater->packed.bytes, inflater->packed.size, (size_t)(inflater->bit / 8)};
    refill(&bits);
    consume(&bits, inflater->bit % 8);
    return bits;
}

ALWAYS_INLINE uint64_t place_of(const Bits *bits)
{
    return (uint64_t)bits->position * 8 - (bits->count & 63);
}

/* These give a symbol's entry, but for the length of its code. */
typedef uint32_t Meaning(unsigned symbol);

static uint32_t literal_meaning(unsigned symbol)
{
    if (symbol < END_SYMBOL)
        return LITERAL | symbol << VALUE_SHIFT;
    if (symbol == END_SYMBOL || symbol > LONGEST_SYMBOL)
        return symbol == END_SYMBOL ? SPECIAL | BLOCK_END : INVALID;
    unsigned rank = symbol - END_SYMBOL - 1, extra = rank < 8 ? 0 : rank / 4 - 1;
    if (symbol == LONGEST_SYMBOL)
        return 258U << VALUE_SHIFT;
    return (3 + (extra ? (4 + rank % 4) << extra : rank)) << VALUE_SHIFT | extra;
}

static uint32_t distance_meaning(unsigned symbol)
{
    unsigned extra = symbol < 4 ? 0 : symbol / 2 - 1;
    return symbol >= 30 ? INVALID
                        : (1 + (extra ? (2 + symbol % 2) << extra : symbol)) << VALUE_SHIFT | extra;
}

static uint32_t length_meaning(unsigned symbol)
{
    return symbol << VALUE_SHIFT;
}

/* Codes are read from their first bit, so tables are indexed by the reverse. */
static unsigned reversed(unsigned code, unsigned length)
{
    code = (code & 0x5555) << 1 | (code >> 1 & 0x5555);
    code = (code & 0x3333) << 2 | (code >> 2 & 0x3333);
    code = (code & 0x0f0f) << 4 | (code >> 4 & 0x0f0f);
    return (unsigned)__builtin_bswap16((uint16_t)code) >> (16 - length);
}

/* False if there are more codes than their lengths allow. */
static bool build_table(uint32_t *table, unsigned root_bits, const uint8_t *lengths, unsigned count,
                        Meaning *meaning)
{
    uint16_t ends[CODE_BITS_MAX + 2] = {0}, by_length[LITERAL_CODES];
    unsigned longest = 0;
    for (unsigned symbol = 0; symbol < count; symbol++) {
        ends[lengths[symbol] + 1]++;
        longest = lengths[symbol] > longest ? lengths[symbol] : longest;
    }
    for (unsigned length = 0; length < CODE_BITS_MAX; length++)
        ends[length + 1] += ends[length];
    for (unsigned symbol = 0; symbol < count; symbol++)
        by_length[ends[lengths[symbol]]++] = (uint16_t)symbol;

    unsigned code = 0, used = 1U << root_bits, width = longest - root_bits;
    table[0] = INVALID;
    for (unsigned length = 1; length <= CODE_BITS_MAX; length++, code <<= 1) {
        if (length <= root_bits) /* a shorter code matches whatever bit follows it */
            memcpy(table + (1U << (length - 1)), table, sizeof *table << (length - 1));
        for (unsigned rank = ends[length - 1]; rank < ends[length]; rank++, code++) {
            if (code >> length)
                return false;
            unsigned index = reversed(code, length), rest = length - root_bits;
            if (length <= root_bits) {
                table[index] = meaning(by_length[rank]) + (length << 8) + length;
                continue;
            }
            uint32_t *root = &table[index & ((1U << root_bits) - 1)];
            if (!(*root & SECOND_LEVEL)) {
                *root = used << VALUE_SHIFT | SPECIAL | SECOND_LEVEL | width << 8 | root_bits;
                for (unsigned i = 0; i < 1U << width; i++)
                    table[used++] = INVALID;
            }
            for (index >>= root_bits; index < 1U << width; index += 1U << rest)
                table[(*root >> VALUE_SHIFT) + index] =
                    meaning(by_length[rank]) + (rest << 8) + rest;
        }
    }
    return true;
}

static bool build_tables(Inflater *inflater, const uint8_t *lengths, unsigned literals,
                         unsigned distances)
{
    return build_table(inflater->literals, LITERAL_ROOT_BITS, lengths, literals, literal_meaning) &&
           build_table(inflater->distances, DISTANCE_ROOT_BITS, lengths + literals, distances,
                       distance_meaning);
}

static bool use_fixed_codes(Inflater *inflater)
{
    uint8_t lengths[LITERAL_CODES + DISTANCE_CODES];
    for (unsigned i = 0; i < sizeof lengths; i++)
        lengths[i] = i < 144 ? 8 : i < 256 ? 9 : i < 280 ? 7 : i < LITERAL_CODES ? 8 : 5;
    return build_tables(inflater, lengths, LITERAL_CODES, DISTANCE_CODES);
}

static bool read_codes(Inflater *inflater, Bits *bits)
{
    static const uint8_t order[LENGTH_CODES] = {16, 17, 18, 0, 8,  7, 9,  6, 10, 5,
                                                11, 4,  12, 3, 13, 2, 14, 1, 15};
    uint8_t lengths[LITERAL_CODES + DISTANCE_CODES] = {0};
    uint32_t table[1 << LENGTH_ROOT_BITS];
    unsigned literals = 257 + take(bits, 5), total = literals + 1 + take(bits, 5);
    for (unsigned i = 0, count = 4 + take(bits, 4); i < count; i++)
        lengths[order[i]] = (uint8_t)take(bits, 3);
    if (!build_table(table, LENGTH_ROOT_BITS, lengths, LENGTH_CODES, length_meaning))
        return false;
    for (unsigned at = 0; at < total;) {
        refill(bits);
        uint32_t entry = table[peek(bits, LENGTH_ROOT_BITS)];
        consume(bits, entry);
        unsigned symbol = entry >> VALUE_SHIFT;
        unsigned run = symbol < 16    ? 1
                       : symbol == 16 ? 3 + take(bits, 2)
                       : symbol == 17 ? 3 + take(bits, 3)
                                      : 11 + take(bits, 7);
        if ((entry & SPECIAL) || run > total - at || (symbol == 16 && !at))
            return false;
        memset(lengths + at, symbol < 16 ? (int)symbol : symbol == 16 ? lengths[at - 1] : 0, run);
        at += run;
    }
    return build_tables(inflater, lengths, literals, total - literals);
}

static bool begin_block(Inflater *inflater)
{
    enum { STORED, FIXED, DESCRIBED };
    Bits bits = bits_of(inflater);
    inflater->is_last_block = take(&bits, 1);
    unsigned kind = take(&bits, 2);
    bool is_valid;
    if (kind == STORED) {
        take(&bits, bits.count % 8);
        inflater->stored_left = take(&bits, 16);
        is_valid = (inflater->stored_left ^ take(&bits, 16)) == 0xffff;
    } else {
        is_valid = kind == FIXED ? use_fixed_codes(inflater)
                                 : kind == DESCRIBED && read_codes(inflater, &bits);
    }
    inflater->place = kind == STORED ? IN_STORED_BLOCK : IN_CODED_BLOCK;
    inflater->bit = place_of(&bits);
    return is_valid;
}

static InflateOutcome copy_stored(Inflater *inflater, uint8_t **out, const uint8_t *limit)
{
    size_t size = min_u64(inflater->stored_left, *out < limit ? (size_t)(limit - *out) : 0);
    Reader packed = inflater->packed;
    reader_seek(&packed, inflater->bit / 8);
    const uint8_t *bytes = read_bytes(&packed, size);
    if (!bytes)
        return INFLATE_DAMAGED;
    *out = mempcpy(*out, bytes, size);
    inflater->bit += 8 * size;
    inflater->stored_left -= size;
    return inflater->stored_left ? INFLATE_FULL : INFLATE_BLOCK_END;
}

ALWAYS_INLINE uint32_t second_level(Bits *bits, const uint32_t *table, uint32_t entry)
{
    consume(bits, entry);
    return table[(entry >> VALUE_SHIFT) + peek(bits, entry >> 8 & 15)];
}

ALWAYS_INLINE size_t take_value(Bits *bits, uint32_t entry)
{
    unsigned extra = peek(bits, entry & 63) >> (entry >> 8 & 63);
    consume(bits, entry);
    return (entry >> VALUE_SHIFT) + extra;
}

/* Returns the entry that follows. */
ALWAYS_INLINE uint32_t put_literal(Bits *bits, const uint32_t *table, uint32_t entry, uint8_t **out)
{
    consume(bits, entry);
    *(*out)++ = (uint8_t)(entry >> VALUE_SHIFT);
    return table[peek(bits, LITERAL_ROOT_BITS)];
}

/* Most matches are short, so whole words are copied, past the end. */
ALWAYS_INLINE void copy_match(uint8_t *to, size_t distance, size_t length)
{
    const uint8_t *from = to - distance, *end = to + length;
    if (!RARELY(distance < 8)) {
        do {
            memcpy(to, from, 8);
            memcpy(to + 8, from + 8, 8);
            memcpy(to + 16, from + 16, 8);
            memcpy(to + 24, from + 24, 8);
            from += 32;
        } while (RARELY((to += 32) < end));
        return;
    }
    do {
        uint64_t word;
        memcpy(&word, from, sizeof word);
        memcpy(to, &word, sizeof word);
        from += distance;
    } while ((to += distance) < end);
}

/* Each entry is looked up before the refill that precedes its use, so that the two overlap. */
ALWAYS_INLINE InflateOutcome decode_inline(Inflater *inflater, const uint8_t *window,
                                           uint8_t **next, const uint8_t *limit)
{
    const uint32_t *literals = inflater->literals, *distances = inflater->distances;
    InflateOutcome outcome = INFLATE_FULL;
    uint8_t *out = *next;
    Bits bits = bits_of(inflater);
    for (uint32_t entry = literals[peek(&bits, LITERAL_ROOT_BITS)]; out < limit;) {
        refill(&bits);
        if (entry & LITERAL) {
            entry = put_literal(&bits, literals, entry, &out);
            if (entry & LITERAL) {
                entry = put_literal(&bits, literals, entry, &out);
                if (entry & LITERAL) {
                    entry = put_literal(&bits, literals, entry, &out);
                    continue;
                }
            }
            refill(&bits);
        }
        if (RARELY(entry & SPECIAL)) {
            entry = entry & SECOND_LEVEL ? second_level(&bits, literals, entry) : entry;
            if (entry & LITERAL) {
                entry = put_literal(&bits, literals, entry, &out);
                continue;
            }
            if (entry & SPECIAL) {
                consume(&bits, entry);
                outcome = entry & BLOCK_END ? INFLATE_BLOCK_END : INFLATE_DAMAGED;
                break;
            }
        }
        size_t length = take_value(&bits, entry);
        entry = distances[peek(&bits, DISTANCE_ROOT_BITS)];
        if (RARELY(entry & SPECIAL)) {
            entry = entry & SECOND_LEVEL ? second_level(&bits, distances, entry) : entry;
            if (entry & SPECIAL)
                return INFLATE_DAMAGED;
        }
        size_t distance = take_value(&bits, entry);
        if (RARELY(distance > (size_t)(out - window)))
            return INFLATE_DAMAGED;
        entry = literals[peek(&bits, LITERAL_ROOT_BITS)];
        copy_match(out, distance, length);
        out += length;
    }
    inflater->bit = place_of(&bits);
    *next = out;
    return outcome;
}

#ifdef __SSE2__
/* A shift by a variable is one instruction there, and three without. */
__attribute__((target("bmi2"))) static InflateOutcome
decode_with_bmi2(Inflater *inflater, const uint8_t *window, uint8_t **out, const uint8_t *limit)
{
    return decode_inline(inflater, window, out, limit);
}
#endif

static InflateOutcome decode(Inflater *inflater, const uint8_t *window, uint8_t **out,
                             const uint8_t *limit)
{
#ifdef __SSE2__
    if (__builtin_cpu_supports("bmi2"))
        return decode_with_bmi2(inflater, window, out, limit);
#endif
    return decode_inline(inflater, window, out, limit);
}

void inflater_start(Inflater *inflater, Reader packed, uint64_t bit)
{
    inflater->packed = packed;
    inflater->bit = bit;
    inflater->place = BETWEEN_BLOCKS;
}

InflateOutcome inflater_step(Inflater *inflater, const uint8_t *window, uint8_t **out,
                             const uint8_t *limit)
{
    if (inflater->place == BETWEEN_BLOCKS && !begin_block(inflater))
        return INFLATE_DAMAGED;
    InflateOutcome outcome = inflater->place == IN_STORED_BLOCK
                                 ? copy_stored(inflater, out, limit)
                                 : decode(inflater, window, out, limit);
    if (inflater->bit > (uint64_t)inflater->packed.size * 8)
        return INFLATE_DAMAGED;
    if (outcome != INFLATE_BLOCK_END)
        return outcome;
    inflater->place = BETWEEN_BLOCKS;
    return inflater->is_last_block ? INFLATE_STREAM_END : INFLATE_BLOCK_END;
}
