/* libarchive, which is loaded only when an archive is met. */
#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>

#include "base/error.h"

/* setup.py reads this list, and puts these functions into libgdbext-archive.so. */
// clang-format off
#define LIBARCHIVE_FUNCTIONS(X) \
    X(read_new) X(read_free) X(read_open1) X(read_set_callback_data) X(read_set_read_callback) \
    X(read_set_skip_callback) X(read_set_seek_callback) X(read_support_format_zip_seekable) \
    X(read_support_format_tar) X(read_support_format_ar) X(read_support_format_cpio) \
    X(read_support_format_raw) X(read_support_filter_rpm) X(read_next_header) \
    X(read_header_position) X(read_data_block) X(filter_bytes) X(errno) X(error_string) \
    X(entry_pathname) X(entry_filetype) X(entry_size) X(entry_mtime) X(entry_symlink) \
    X(entry_hardlink) X(entry_is_encrypted)
// clang-format on

typedef struct {
#define DECLARE(name) __typeof__(archive_##name) *archive_##name;
    LIBARCHIVE_FUNCTIONS(DECLARE)
#undef DECLARE
    locale_t utf8; /* libarchive converts names to the thread's locale; 0 if there is none */
} Libarchive;

/* Call at start-up, with a path that stays valid. The default is the system's library. */
void libarchive_set_path(const char *path);
const Libarchive *libarchive_load(Error *error);
