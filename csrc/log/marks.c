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
    X(2, ' ', 'P', ' ') /* Kubernetes' partial line */                                             \
    X(3, '"', ':', '[') /* journald's bytes */                                                     \
    X(3, '{', '{', '{')                                                                            \
    X(4, '=', '=', 'E')                                                                            \
    X(5, 'g', 'd', 'b')                                                                            \
    X(6, 'g', 'f', 'a') /* segfault */                                                             \
    X(7, 'i', 'p', ':')

/* For bytes `a`, `b` and `c`, or vectors of them. */
#define OR_MATCHES(group, x, y, z) | ((a == (x)) & (b == (y)) & (c == (z)))
#define IS_MARK (0 EACH_MARK(OR_MATCHES))

/* Each skip function stops at or before the first mark, or near the end. */
static const char *skip_portably(const char *at, const char *end)
{
    typedef char Block __attribute__((vector_size(16), aligned(1), may_alias));
    typedef uint64_t Words __attribute__((vector_size(16)));
    for (; end - at >= 16 + 2; at += 16) {
        Block a = *(const Block *)at, b = *(const Block *)(at + 1), c = *(const Block *)(at + 2);
        Words found = (Words)IS_MARK;
        if (found[0] | found[1])
            break;
    }
    return at;
}

#ifdef __x86_64__
/* For each place in a mark, and each value of INDEX(byte), the groups that have it there. */
#define ADD_TO_TABLES(group, x, y, z)                                                              \
    tables[0][INDEX(x)] |= 1 << (group);                                                           \
    tables[1][INDEX(y)] |= 1 << (group);                                                           \
    tables[2][INDEX(z)] |= 1 << (group);

/* AVX2 looks up four bits at a time. The middle byte's low four are enough to keep errors rare. */
__attribute__((target("avx2"))) static const char *skip_with_avx2(const char *at, const char *end)
{
    uint8_t tables[3][32] = {0};
#define INDEX(byte) ((byte) % 16)
    EACH_MARK(ADD_TO_TABLES)
#undef INDEX
#define INDEX(byte) (16 + (byte) / 16)
    EACH_MARK(ADD_TO_TABLES)
#undef INDEX
    __m256i low[3], high[3], nibble = _mm256_set1_epi8(15);
    for (int i = 0; i < 3; i++) {
        low[i] = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)tables[i]));
        high[i] = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(tables[i] + 16)));
    }
    for (; end - at >= 32 + 2; at += 32) {
        __m256i a = _mm256_loadu_si256((const void *)at),
                b = _mm256_loadu_si256((const void *)(at + 1)),
                c = _mm256_loadu_si256((const void *)(at + 2));
        __m256i lows = _mm256_shuffle_epi8(low[0], a) & _mm256_shuffle_epi8(low[1], b) &
                       _mm256_shuffle_epi8(low[2], c);
        __m256i highs = _mm256_shuffle_epi8(high[0], _mm256_srli_epi16(a, 4) & nibble) &
                        _mm256_shuffle_epi8(high[2], _mm256_srli_epi16(c, 4) & nibble);
        if (!_mm256_testz_si256(lows, highs))
            break;
    }
    return at;
}

__attribute__((target("avx512bw,avx512vbmi"))) static const char *skip_with_vbmi(const char *at,
                                                                                 const char *end)
{
    uint8_t tables[3][64] = {0};
#define INDEX(byte) ((byte) % 64)
    EACH_MARK(ADD_TO_TABLES)
#undef INDEX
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
        return skip_with_avx2(at, end);
#endif
    return skip_portably(at, end);
}

const char *find_mark(const char *at, const char *end)
{
    enum { BLOCK_MAX = 64 };
    const char *start = at;
    while (end - at > 2) {
        at = skip(at, end);
        for (int i = 0; i < BLOCK_MAX && end - at > 2; i++, at++) {
            char a = at[0], b = at[1], c = at[2];
            if (IS_MARK && (a != '"' || (at > start && at[-1] == 'E'))) /* "MESSAGE":[ */
                return at;
        }
    }
    return end;
}
