/* Why a build's symbols may exist but could not be used: an unreadable or damaged file, or a failed
 * download. Such a build makes a report incomplete, and the session does not keep it. */
#pragma once

#include "find/session.h"

/* Like elf_file_open, for a file that may be the binary's. If it exists but is unusable, that is
 * noted in the binary, and reported only if no other file is found. `is_named`: the file's name
 * alone ties it to this build, as a debuglink's does. `*why` is the reason to list in `tried`. */
ElfFile *open_candidate(Binary *binary, const char *path, bool is_named, const char **why);
/* The same for a dwz file or a split unit, with its own ID. `path` may be NULL. */
ElfFile *open_companion(Binary *binary, const BuildId *id, const char *path);
void note_damaged_companion(Binary *binary, const ElfFile *file);
void note_download(Binary *binary, const DownloadResult *result);
/* Call if no DWARF was found and no server can be asked. A cached outline proves that it exists. */
void note_partial_download(Binary *binary);
/* Call after a search, to note any part of a --symbols directory that could not be read. */
void note_unlisted_files(Binary *binary);

/* The cause when a build was downloaded in pieces, and one more is needed. */
#define LACKS_SERVER "it has only the pieces that earlier reports needed"

/* Appends a warning that names it, and the next step. */
void describe_failure(const Binary *binary, Failure failure, Text *text);
/* The same as an error, for `return fail_for(...)`. */
bool fail_for(const Binary *binary, Failure failure, Error *error);
