/* File helpers that never block on a FIFO and leave no temporary files behind. */
#pragma once

#include <limits.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/attempt.h"
#include "base/text.h"

/* Whether an errno means that no regular file exists there, as opposed to an unreadable one. */
bool means_absent(int code);
/* Whether it means neither that nor permission denied, which callers handle. */
bool means_system_failure(int code);
/* Fails the attempt if errno means a system failure. */
void note_open_failure(const char *path);

/* Opens a regular file for reading, or returns -1 with errno set. A FIFO or a device, which a dump
 * may name as a library, is never opened. */
int open_regular(int folder, const char *path, struct stat *status);
char *resolve_path(const char *path);                        /* like realpath */
int open_in_memory(const char *name);                        /* like memfd_create */
const char *path_of_descriptor(int fd, char path[PATH_MAX]); /* for messages */

/* Changes when a file is modified or replaced. */
typedef struct {
    uint64_t inode, size, modified_ns, changed_ns;
} FileStamp;

FileStamp stamp_of(const struct stat *status);
FileStamp stamp_at(const char *path); /* zeroed if there is no file */
bool stamp_equal(FileStamp a, FileStamp b);

const char *scratch_folder(void); /* TMPDIR or /var/tmp */
/* A private file with no name, in that folder. */
int open_scratch(Error *error);
bool fail_scratch_write(Error *error);

/* Like `mkdir -p`, for the user alone. False, with errno set, unless the folder is writable. */
MUST_USE bool make_folders(const char *path);

/* Returns how many bytes there were. A read error also fails the attempt. */
MUST_USE size_t read_at(int fd, uint64_t offset, void *buffer, size_t size);
/* Appends what is left of a file or a pipe, but stops soon after `limit`. False with errno set. */
MUST_USE bool read_to_end(int fd, size_t limit, Text *content);
MUST_USE bool write_at(int fd, uint64_t offset, const void *bytes, size_t size);
/* Like write_at, but leaves holes for pages of zeros. The caller sets the final size. */
MUST_USE bool write_sparse(int fd, uint64_t offset, const uint8_t *bytes, size_t size);
bool all_zero(const uint8_t *bytes, size_t size);

/* Calls `visit` with each regular file under `root`, open for reading, until it returns false.
 * Links to files are followed, and links to folders only in `root` itself. What may not be opened
 * comes with an `fd` of -1. `left_out` has names in `root`, separated by spaces. */
typedef bool FileVisitor(void *context, const char *path, int fd);
void walk_files(const char *root, const char *left_out, FileVisitor *visit, void *context);
