/* The files in a zip or tar archive that may be dumps, also in the archives inside it. */
#pragma once

#include "archive/reader.h"

typedef struct Members Members;

typedef struct {
    const char *name; /* such as cores.tar/core.12; NULL after the last. Valid until the next. */
    int fd;           /* of a temporary copy, which the caller closes */
    bool is_dump;     /* a core, a minidump or an apport file; other files may be logs */
} Candidate;

typedef struct {
    const char *name; /* only this one, unless NULL */
    bool only_dumps;
} MemberChoice;

/* `head` is the start of a file's decompressed content. */
bool may_hold_dumps(const uint8_t *head, size_t size);

/* The input must outlive it. */
Members *members_open(Input *input, Error *error);
void members_close(Members *members);
MUST_USE bool members_next(Members *members, MemberChoice choice, Candidate *candidate,
                           Error *error);
/* Whether it has passed over a program, a library, a package or an image so far. */
bool members_have_symbols(const Members *members);

/* How long the part of a path is that names a file, if the rest would be inside it: 9 for
 * cores.zip/core.12. Otherwise 0. */
size_t archive_part_of(const char *path);

static inline void close_members_at(Members **members)
{
    members_close(*members);
}
