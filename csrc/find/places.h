/* The local paths at which a file may be. */
#pragma once

#include "find/session.h"

/* Calls `take` with each local path that the ID leads to, until it returns true. */
typedef bool PathTaker(void *context, const char *path);
bool offer_paths_by_id(Session *session, const BuildId *id, PathTaker *take, void *context);
/* Those in the download cache, unless the session wants whole files. */
bool offer_outlines(Session *session, const BuildId *id, PathTaker *take, void *context);
bool offer_indexed_paths(Session *session, uint64_t key, PathTaker *take, void *context);
bool offer_path(PathTaker *take, void *context, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
