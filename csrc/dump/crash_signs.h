/* Signs that a file of no known format is a damaged dump, log or result. Triage and `upload` pass
 * over what is no dump, so a file with one of these signs must get another answer. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum { SIGN_SIZE_MAX = 512 };

/* Zeroed, it has seen nothing. */
typedef struct {
    uint64_t size, leading_zeros;
    bool is_binary; /* judged by what follows the leading zeros */
    bool in_log;    /* set once a crash is found: only gaps matter from then on */
    unsigned seen;
    uint8_t tail[SIGN_SIZE_MAX]; /* for a sign that spans two pieces */
    size_t tail_size;
} CrashSigns;

/* Takes in the file's next bytes. */
void crash_signs_add(CrashSigns *signs, const uint8_t *bytes, size_t size);
/* Whether a dump lies inside. Its memory may hold old log lines, which are not its crash. */
bool crash_signs_show_dump(const CrashSigns *signs);
bool crash_signs_show_result(const CrashSigns *signs);
/* Whether a part of a log cannot be read, being zeros or UTF-16. */
bool crash_signs_show_gap(const CrashSigns *signs);
/* Whether it is worth reading on. */
bool crash_signs_allow_log(const CrashSigns *signs);
/* Fails if there were signs. */
MUST_USE bool crash_signs_check(const CrashSigns *signs, Error *error);
