/* Why a build lacks what it may well have: a file that is unreadable or damaged, or a download that
 * failed. Such a build makes a report incomplete, and the session does not keep it. */
#pragma once

#include "find/session.h"

/* Like elf_file_open, for a file that may be the binary's. If it is there but cannot be had, the
 * binary notes that, since it matters only if no other file will do.
 * `is_named`: its name says whose it is, as a debuglink's does. `*why` is for `tried`. */
ElfFile *open_candidate(Binary *binary, const char *path, bool is_named, const char **why);
/* The same for a dwz file or a split unit, with its own ID. `path` may be NULL. */
ElfFile *open_companion(Binary *binary, const BuildId *id, const char *path);
void note_damaged_companion(Binary *binary, const ElfFile *file);
void note_download(Binary *binary, const DownloadResult *result);
/* Call after a search, which may have met a part of a --symbols folder that is forbidden. */
void note_unlisted_files(Binary *binary);

/* Appends a warning that names it, and the next step. */
void describe_failure(const Binary *binary, Failure failure, Text *text);
/* The same as an error, for `return fail_for(...)`. */
bool fail_for(const Binary *binary, Failure failure, Error *error);
