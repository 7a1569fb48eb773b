/* The members of one archive, in the order in which they are stored. libarchive parses the formats.
 * The compression around an archive is left to io/stream, which verifies every checksum. */
#pragma once

#include "io/input.h"

typedef enum {
    ARCHIVE_NONE,
    ARCHIVE_ZIP,
    ARCHIVE_TAR,
    ARCHIVE_DEB,
    ARCHIVE_RPM, /* has one member, a compressed cpio archive */
    ARCHIVE_CPIO,
} ArchiveFormat;

typedef enum {
    MEMBER_FILE,
    MEMBER_FOLDER,
    MEMBER_SYMLINK,
    MEMBER_HARD_LINK,
    MEMBER_OTHER
} MemberKind;

/* Its strings are valid until the next member is read. */
typedef struct {
    MemberKind kind;
    const char *name;   /* without a leading slash, `.` or `..`; NULL after the last member */
    const char *target; /* of a link */
    uint64_t size;
    time_t modified;
} ArchiveMember;

/* What an archive and those inside it have used of their limits. Start with a zeroed one. */
typedef struct {
    uint64_t bytes, members, name_bytes;
} ArchiveUsage;

/* docs/limits.md lists them. */
enum { ARCHIVE_DEPTH_MAX = 4, ARCHIVE_MEMBERS_MAX = 1 << 22 };
enum { ARCHIVE_HEAD = 512 };

typedef struct Archive Archive;

/* `head` is the start of the decompressed content: ARCHIVE_HEAD bytes, if there are so many. */
ArchiveFormat archive_format_of(const uint8_t *head, size_t size);
bool has_archive_ending(const char *path);
/* A Debian or RPM package. Of the archives in a folder, only those are opened. */
bool has_package_ending(const char *path);
/* Whether a member's name is that of a blob in a container image. */
bool is_blob_name(const char *name);

/* Fails with ERROR_NOT_A_DUMP if the input is no archive. Both arguments must outlive it. With
 * `is_layer`, a tar may be empty or lack its end marker, as some image builders write it. */
Archive *archive_open(Input *input, ArchiveUsage *usage, bool is_layer, Error *error);
void archive_close(Archive *archive);
ArchiveFormat archive_format_in(const Archive *archive);

/* After the last member, it also verifies the end of the archive. */
MUST_USE bool archive_next(Archive *archive, ArchiveMember *member, Error *error);
/* The content of the current member. */
MUST_USE bool archive_content(Archive *archive, Input *content, Error *error);
/* Writes all of it to an empty file, with holes for zeros. Only its head may have been read. */
MUST_USE bool archive_copy(Archive *archive, const Input *content, int fd, Error *error);

/* Puts a member's name in front of a message about its content. Returns false. */
bool fail_about_member(const char *name, Error *error);

static inline bool fail_too_deep(Error *error)
{
    return FAIL(error, ERROR_DAMAGED,
                "is nested in %d other archives, past the limit; unpack the outer ones",
                ARCHIVE_DEPTH_MAX);
}

static inline void close_archive_at(Archive **archive)
{
    archive_close(*archive);
}
