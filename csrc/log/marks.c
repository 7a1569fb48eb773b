#include "log/marks.h"

#include <stddef.h>
#include <stdint.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

/* Each line that can open a trace has one of these three-byte marks, and few other lines do. Marks
 * that share a group differ in one byte. */
#define EACH_MARK(X)                                                                               \
    X(0, '+', '0', 'x')                                                                            \
    X(0, '[', '0', 'x')                                                                            \
    X(1, '@', ' ', ' ')                                                                            \
    X(1, '@', ' ', '0')                                                                            \
    X(2, '*', '*', '*')                                                                            \
    X(3, '{', '{', '{')                                                                            \
    X(4, '=', '=', 'E')                                                                            \
    X(5, 'g', 'd', 'b')                                                                            \
    X(6, 'g', 'f', 'a') /* segfault */                                                             \
    X(7, 'i', 'p', ':')

/* For bytes `a`, `b` and `c`, or vectors of them. */
#define OR_MATCHES(group, x, y, z) | ((a == (x)) & (b == (y)) & (c == (z)))
#define IS_MARK (0 EACH_MARK(OR_MATCHES))

/* Each skip function stops at the first block that may hold a mark, or near the end. */
#define DEFINE_SKIP(name, width)                                                                   \
    static const char *name(const char *at, const char *end)                                       \
    {                                                                                              \
        typedef char Block __attribute__((vector_size(width), aligned(1), may_alias));             \
        typedef uint64_t Words __attribute__((vector_size(width)));                                \
        for (; end - at >= (width) + 2; at += (width)) {                                           \
            Block a = *(const Block *)at, b = *(const Block *)(at + 1),                            \
                  c = *(const Block *)(at + 2);                                                    \
            Words found = (Words)IS_MARK;                                                          \
            if (found[0] | found[1] | found[(width) / 8 - 2] | found[(width) / 8 - 1])             \
                break;                                                                             \
        }                                                                                          \
        return at;                                                                                 \
    }

DEFINE_SKIP(skip_portably, 16)

#ifdef __x86_64__
__attribute__((target("avx2"))) DEFINE_SKIP(skip_with_avx2, 32)

#define ADD_TO_TABLES(group, x, y, z)                                                              \
    tables[0][(x) % 64] |= 1 << (group);                                                           \
    tables[1][(y) % 64] |= 1 << (group);                                                           \
    tables[2][(z) % 64] |= 1 << (group);

    /* Looks up, by the low six bits of each byte, which groups have it in each place. */
    __attribute__((target("avx512bw,avx512vbmi"))) static const
    char *skip_with_vbmi(const char *at, const char *end)
{
    uint8_t tables[3][64] = {0};
    EACH_MARK(ADD_TO_TABLES)
    __m512i first = _mm512_loadu_si512(tables[0]), second = _mm512_loadu_si512(tables[1]),
            third = _mm512_loadu_si512(tables[2]);
    for (; end - at >= 64 + 2; at += 64) {
        __m512i a = _mm512_permutexvar_epi8(_mm512_loadu_si512(at), first),
                b = _mm512_permutexvar_epi8(_mm512_loadu_si512(at + 1), second),
                c = _mm512_permutexvar_epi8(_mm512_loadu_si512(at + 2), third);
        uint64_t found = _mm512_test_epi8_mask(a & b, c);
        if (found)
            return at + __builtin_ctzll(found);
    }
    return at;
}
#endif

static const char *skip(const char *at, const char *end)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512vbmi"))
        return skip_with_vbmi(at, end);
    if (__builtin_cpu_supports("avx2"))
        at = skip_with_avx2(at, end);
#endif
    return skip_portably(at, end);
}

const char *find_mark(const char *at, const char *end)
{
    enum { BLOCK_MAX = 64 };
    while (end - at > 2) {
        at = skip(at, end);
        for (int i = 0; i < BLOCK_MAX && end - at > 2; i++, at++) {
            char a = at[0], b = at[1], c = at[2];
            if (IS_MARK)
                return at;
        }
    }
    return end;
}
