/* Files, opened so that nothing blocks and nothing is left behind. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/error.h"

/* Opens a regular file for reading, or returns -1 with errno set. A FIFO or a device, which a dump
 * may name as a library, is never opened. */
int open_regular(int folder, const char *path, struct stat *status);

/* A private file with no name, under TMPDIR or /var/tmp. */
int open_scratch(Error *error);
bool fail_scratch_write(Error *error);

/* Like `mkdir -p`, for the user alone. False, with errno set, unless the folder is writable. */
bool make_folders(const char *path);

/* Returns how many bytes there were. */
size_t read_at(int fd, uint64_t offset, void *buffer, size_t size);
bool write_at(int fd, uint64_t offset, const void *bytes, size_t size);
/* Like write_at, but leaves holes for pages of zeros. The caller sets the final size. */
bool write_sparse(int fd, uint64_t offset, const uint8_t *bytes, size_t size);
bool all_zero(const uint8_t *bytes, size_t size);

/* Calls `visit` with each regular file under `root`, open for reading, until it returns false.
 * Links to files are followed and links to folders are not. */
typedef bool FileVisitor(void *context, const char *path, int fd);
void walk_files(const char *root, FileVisitor *visit, void *context);
