#include "dump/crash_signs.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/vec.h"
#include "io/input.h"

enum {
    DUMP = 1,
    SCHEMA_KEY = 2,
    RESULT_KEY = 4, /* other programs' JSON may have one of the two */
    RESULT = SCHEMA_KEY | RESULT_KEY,
    HOLE = 8,
    WIDE_CRASH = 16,
    TAR = 32, /* which pads its files with zeros */
    GAPS = HOLE | WIDE_CRASH,
};

/* A program's output may precede a log, a dump or a result, but hardly more of it than this. */
enum { REACH = 16 << 20, ZEROS_REACH = 256 << 20 };

static const char ZEROS[SIGN_SIZE_MAX];

#define LITERAL(text) text, sizeof(text) - 1
static const struct {
    const char *bytes;
    size_t size;
    unsigned meaning;
} SIGNS[] = {
    {LITERAL("\1\0\0\0CORE\0"), DUMP}, /* the type and name of a thread's note */
    {LITERAL("MDMP\x93\xa7"), DUMP},
    {LITERAL("\nCoreDump: base64"), DUMP},
    {LITERAL("{\n  \"schema\": "), SCHEMA_KEY}, /* of any version, as it is saved */
    {LITERAL("\"schema\": 1"), SCHEMA_KEY},
    {LITERAL("\"schema\":1"), SCHEMA_KEY},
    {LITERAL("\"crash\":"), RESULT_KEY},
    {LITERAL("\"exited\":"), RESULT_KEY},
    {LITERAL("\"groups\":"), RESULT_KEY},
    {LITERAL("\"matched_by\": \""), RESULT}, /* near the end, so it outlasts a lost start */
    {ZEROS, sizeof ZEROS, HOLE},
    {LITERAL("\0ustar"), TAR},
    /* From the lines of our handler, a sanitizer, glog, Abseil and the kernel, in UTF-16. */
    {LITERAL("\0d\0b\0e\0x\0t\0/\0001\0["), WIDE_CRASH},
    {LITERAL("\0=\0E\0R\0R\0O\0R\0:"), WIDE_CRASH},
    {LITERAL("\0*\0*\0 \0S\0I\0G"), WIDE_CRASH},
    {LITERAL("\0e\0g\0f\0a\0u\0l\0t\0 \0a\0t"), WIDE_CRASH},
};

static bool is_text(const uint8_t *bytes, size_t size)
{
    size_t odd = 0;
    size = min_u64(size, INPUT_HEAD);
    for (size_t i = 0; i < size; i++)
        odd += bytes[i] < '\a' || (bytes[i] > '\r' && bytes[i] < '\x1b');
    return odd * 16 < size;
}

/* memmem is slow for short signs, so it gets only the blocks in which a loop that the compiler
 * vectorises finds a sign's first, third and last bytes. */
static bool contains(const uint8_t *bytes, size_t size, const char *sign, size_t sign_size)
{
    enum { BLOCK = 256 };
    const uint8_t first = (uint8_t)sign[0], third = (uint8_t)sign[2];
    const uint8_t last = (uint8_t)sign[sign_size - 1];
    if (!memchr(bytes, first, size))
        return false;
    for (; size >= BLOCK + sign_size; bytes += BLOCK, size -= BLOCK) {
        uint8_t found = 0;
        for (size_t i = 0; i < BLOCK; i++)
            found |=
                (bytes[i] == first) & (bytes[i + 2] == third) & (bytes[i + sign_size - 1] == last);
        if (found && memmem(bytes, BLOCK + sign_size, sign, sign_size))
            return true;
    }
    return memmem(bytes, size, sign, sign_size) != NULL;
}

static void search(CrashSigns *signs, const uint8_t *bytes, size_t size)
{
    unsigned wanted = !signs->in_log && signs->size - signs->leading_zeros <= REACH ? ~0U : GAPS;
    if (!memchr(bytes, 0, size)) /* one pass over plain text rules all of these out */
        wanted &= ~(unsigned)(GAPS | TAR);
    for (size_t i = 0; i < COUNT_OF(SIGNS); i++) {
        if ((SIGNS[i].meaning & wanted & ~signs->seen) &&
            contains(bytes, size, SIGNS[i].bytes, SIGNS[i].size))
            signs->seen |= SIGNS[i].meaning;
    }
}

void crash_signs_add(CrashSigns *signs, const uint8_t *bytes, size_t size)
{
    /* A log that was truncated while open, as by logrotate's copytruncate, starts with zeros. */
    size_t skipped = 0;
    if (signs->leading_zeros == signs->size) {
        while (size - skipped >= sizeof ZEROS && !memcmp(bytes + skipped, ZEROS, sizeof ZEROS))
            skipped += sizeof ZEROS;
        while (skipped < size && !bytes[skipped])
            skipped++;
        signs->leading_zeros += skipped;
        signs->is_binary = skipped < size && !is_text(bytes + skipped, size - skipped);
    }
    signs->size += size;
    bytes += skipped;
    size -= skipped;

    uint8_t seam[2 * SIGN_SIZE_MAX];
    size_t edge = min_u64(size, SIGN_SIZE_MAX);
    memcpy(mempcpy(seam, signs->tail, signs->tail_size), bytes, edge);
    search(signs, seam, signs->tail_size + edge);
    search(signs, bytes, size);
    memcpy(signs->tail, bytes + size - edge, edge);
    signs->tail_size = edge;
}

bool crash_signs_show_dump(const CrashSigns *signs)
{
    return signs->seen & DUMP;
}

bool crash_signs_show_result(const CrashSigns *signs)
{
    return (signs->seen & RESULT) == RESULT;
}

bool crash_signs_show_gap(const CrashSigns *signs)
{
    return signs->seen & (signs->seen & TAR ? WIDE_CRASH : GAPS);
}

bool crash_signs_allow_log(const CrashSigns *signs)
{
    if (signs->leading_zeros == signs->size)
        return signs->size <= ZEROS_REACH;
    return !signs->is_binary || signs->size - signs->leading_zeros <= REACH;
}

bool crash_signs_check(const CrashSigns *signs, Error *error)
{
    if (signs->seen & DUMP)
        return FAIL(error, ERROR_DAMAGED,
                    "holds a dump, but starts with something else; unpack it if it is an archive, "
                    "or else copy the dump again, without standard error");
    if (crash_signs_show_result(signs))
        return FAIL(error, ERROR_DAMAGED,
                    "holds a saved report or triage, but starts with something else; save it "
                    "again with -o, which leaves out standard error");
    if (signs->seen & WIDE_CRASH)
        return FAIL(error, ERROR_DAMAGED,
                    "is UTF-16 text, at least where it has a crash; convert that text with "
                    "`iconv -f utf-16`");
    bool lost_start = signs->is_binary ? signs->leading_zeros >= INPUT_HEAD
                                       : signs->size && signs->leading_zeros == signs->size;
    if (lost_start || (!signs->is_binary && (signs->seen & HOLE)))
        return FAIL(error, ERROR_DAMAGED,
                    "is not a core dump, and has zeros in place of its content, as after a power "
                    "cut; copy it again, or remove it");
    return true;
}
