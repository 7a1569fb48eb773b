#include "log/marks.h"

#include <stddef.h>
#include <stdint.h>
#include <string.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

/* Each line that can open a trace has one of these marks, and few other lines do. Vector code looks
 * for the three bytes in the middle; what must come before and after them is checked on a hit.
 * There are eight groups. Marks that share one should differ in few bits, or other text hits too.
 * With AVX2, only the low four bits of the middle byte count, so " P " would hit on three spaces.
 */
#define EACH_TRACE_MARK(X)                                                                         \
    X(0, "", "***", "")                                                                            \
    X(0, "", "==E", "")                                                                            \
    X(0, "gdbe", "xt/", "")                                                                        \
    X(1, "E", "\":[", "") /* journald's "MESSAGE":[ */                                             \
    X(1, "Fata", "l P", "ython error")                                                             \
    X(1, "STAC", "K T", "RACE")                                                                    \
    X(1, "stder", "r P", " ") /* Kubernetes' partial line */                                       \
    X(1, "stdou", "t P", " ")                                                                      \
    X(2, "", "0# ", "")                                                                            \
    X(2, "#00 ", "pc ", "")                                                                        \
    X(3, "", "@  ", "")                                                                            \
    X(3, "", "@ 0", "")                                                                            \
    X(3, "Stac", "k t", "race: 0x")                                                                \
    X(3, "ac", "ktr", "ace:")                                                                      \
    X(4, "", "ip:", "")                                                                            \
    X(4, "wit", "h b", "uild-id")                                                                  \
    X(5, "", "#0 ", "")                                                                            \
    X(5, "", "+0x", "")                                                                            \
    X(5, "", "[0x", "")                                                                            \
    X(5, "#  ", "SIG", "")                                                                         \
    X(6, "Pr", "ogr", "am arguments: ")                                                            \
    X(6, "se", "gfa", "ult")                                                                       \
    X(7, " - <unkno", "wn>", "")                                                                   \
    X(7, "", "Obj", "ect \"")                                                                      \
    X(7, "", "{{{", "")                                                                            \
    X(7, "#  ", "Int", "ernal Error")

#define EACH_CRASH_MARK(X)                                                                         \
    X(0, "", "San", "itizer")                                                                      \
    X(0, " ", "1: ", "0x")                                                                         \
    X(1, "runtim", "e e", "rror: ")                                                                \
    X(1, "for the Jav", "a R", "untime Environment to")                                            \
    X(2, "overfl", "owe", "d its stack")                                                           \
    X(2, "pa", "nic", ": ")                                                                        \
    X(2, "pa", "nic", "ked at ")                                                                   \
    X(3, "g", "oro", "utine ")                                                                     \
    X(4, "memor", "y a", "llocation of ")                                                          \
    X(4, "signal ", "SIG", "")                                                                     \
    X(4, " (", "SIG", "")                                                                          \
    X(5, ") at p", "c=0", "x")                                                                     \
    X(5, "", "(LW", "P ")                                                                          \
    X(5, "", "(Th", "read ")                                                                       \
    X(6, "", ") o", "f user ")                                                                     \
    X(6, "Stac", "k t", "race of thread ")                                                         \
    X(7, "libF", "uzz", "er: ")                                                                    \
    X(7, ", ", "tid", "")

typedef enum { TRACE_MARKS, CRASH_MARKS } MarkSet;

#define EACH_MARK(set, X)                                                                          \
    if ((set) == TRACE_MARKS) {                                                                    \
        EACH_TRACE_MARK(X)                                                                         \
    } else {                                                                                       \
        EACH_CRASH_MARK(X)                                                                         \
    }

/* For bytes `a`, `b` and `c`, or vectors of them. */
#define HITS(mark) ((a == (mark)[0]) & (b == (mark)[1]) & (c == (mark)[2]))
#define ADD_HITS(group, before, mark, after) hits |= (Block)HITS(mark);

/* Each skip function stops at the first hit, or near the end. */
static const char *skip_portably(const char *at, const char *end, MarkSet set)
{
    typedef char Block __attribute__((vector_size(16), aligned(1), may_alias));
    typedef uint64_t Words __attribute__((vector_size(16)));
    for (; end - at >= 16 + 2; at += 16) {
        Block a = *(const Block *)at, b = *(const Block *)(at + 1), c = *(const Block *)(at + 2);
        Block hits = {0};
        EACH_MARK(set, ADD_HITS)
        Words found = (Words)hits;
        for (int i = 0; found[0] | found[1]; i++) {
            if (hits[i])
                return at + i;
        }
    }
    return at;
}

#ifdef __x86_64__
/* For each place in a mark, and each value of INDEX(byte), the groups that have it there. */
#define ADD_TO_TABLES(group, before, mark, after)                                                  \
    tables[0][INDEX((mark)[0])] |= 1 << (group);                                                   \
    tables[1][INDEX((mark)[1])] |= 1 << (group);                                                   \
    tables[2][INDEX((mark)[2])] |= 1 << (group);

/* AVX2 looks up four bits at a time. The middle byte's low four are enough to keep errors rare. */
__attribute__((target("avx2"))) static const char *skip_with_avx2(const char *at, const char *end,
                                                                  MarkSet set)
{
    uint8_t tables[3][32] = {0};
#define INDEX(byte) ((byte) % 16)
    EACH_MARK(set, ADD_TO_TABLES)
#undef INDEX
#define INDEX(byte) (16 + (byte) / 16)
    EACH_MARK(set, ADD_TO_TABLES)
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
            return at + __builtin_ctz(~(unsigned)_mm256_movemask_epi8(
                            _mm256_cmpeq_epi8(lows & highs, _mm256_setzero_si256())));
    }
    return at;
}

__attribute__((target("avx512bw,avx512vbmi"))) static const char *
skip_with_vbmi(const char *at, const char *end, MarkSet set)
{
    uint8_t tables[3][64] = {0};
#define INDEX(byte) ((byte) % 64)
    EACH_MARK(set, ADD_TO_TABLES)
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

static const char *skip(const char *at, const char *end, MarkSet set)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512vbmi"))
        return skip_with_vbmi(at, end, set);
    if (__builtin_cpu_supports("avx2"))
        return skip_with_avx2(at, end, set);
#endif
    return skip_portably(at, end, set);
}

#define RETURN_IF_WHOLE(group, before, mark, after)                                                \
    if (HITS(mark) && (size_t)(at - start) >= strlen(before) &&                                    \
        (size_t)(end - at) >= strlen(mark after) &&                                                \
        !memcmp(at - strlen(before), before mark after, strlen(before mark after)))                \
        return true;

static inline bool is_mark(const char *start, const char *at, const char *end, MarkSet set)
{
    char a = at[0], b = at[1], c = at[2];
    EACH_MARK(set, RETURN_IF_WHOLE)
    return false;
}

/* The first mark from `at` on that starts before `limit`, or `limit`. */
static const char *find_in(const char *start, const char *at, const char *limit, const char *end,
                           MarkSet set)
{
    enum { BLOCK_MAX = 64 + 2, SMALLEST_BLOCK = 16 + 2 };
    const char *reach = end - limit > BLOCK_MAX ? limit + BLOCK_MAX : end;
    for (; at < limit && end - at > 2; at++) {
        if (reach - at >= BLOCK_MAX)
            at = skip(at, reach, set);
        if (reach - at >= SMALLEST_BLOCK && reach - at < BLOCK_MAX)
            at = skip_portably(at, reach, set);
        if (at < limit && is_mark(start, at, end, set))
            return at;
    }
    return limit;
}

const char *find_mark(const char *at, const char *end, bool for_crashes)
{
    /* In steps, so that a mark of one set never waits for a long search for the other's. */
    enum { STEP = 4096 };
    const char *start = at;
    if (!for_crashes)
        return find_in(start, at, end, end, TRACE_MARKS);
    for (const char *limit; at < end; at = limit) {
        limit = end - at > STEP ? at + STEP : end;
        const char *found = find_in(start, at, limit, end, TRACE_MARKS);
        found = find_in(start, at, found, end, CRASH_MARKS);
        if (found < limit)
            return found;
    }
    return end;
}
