/* Where a build's files are looked for. A file is taken only if it matches. */
#pragma once

#include "find/session.h"

void search_locally(Binary *binary, const Module *module, Dump *dump);
void adopt_download(Binary *binary, const DownloadResult *result);
bool file_has_build_id(const char *path, const BuildId *id);

/* Calls `take` with each local path that the ID leads to, until it returns true. */
typedef bool PathTaker(void *context, const char *path);
bool offer_paths_by_id(Session *session, const BuildId *id, PathTaker *take, void *context);
bool offer_indexed_paths(Session *session, uint64_t key, PathTaker *take, void *context);
bool offer_path(PathTaker *take, void *context, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
