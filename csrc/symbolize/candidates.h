/* The files that a log without build IDs might be about. */
#pragma once

#include "find/search.h"

enum { LISTED_FILES_MAX = 256 };

/* The build of the ELF file at `path`, or NULL. */
Binary *binary_at_path(Session *session, const char *path);
bool is_library_name(const char *name);
bool is_system_library(const char *path);

/* Each appends paths, which live in the arena or the session. */
void list_named_files(const Session *session, Strings *paths);
/* False, with nothing appended, if the folders hold more than LISTED_FILES_MAX. */
bool list_folder_files(Session *session, Strings *paths);
/* Where a module that a log knows by its path or name may be. `folder` is the log's, or NULL. */
void list_namesakes(Session *session, const char *module, const char *folder, Arena *arena,
                    Strings *paths);
/* This machine's copies of the libraries that a build links with. */
void list_linked_libraries(const Binary *binary, Arena *arena, Strings *paths);
