/* Where a build's files are looked for. A file is taken only if it matches. */
#pragma once

#include "find/session.h"

/* A module's build, with the files that this machine has for it. NULL when memory runs out. `dump`
 * is NULL for a module that is known only by its build ID or path. */
Binary *session_binary(Session *session, const Module *module, Dump *dump);

/* Starts to download what is lacking, without waiting. */
void binary_request(Binary *binary, Artifact artifact);
/* Waits for that download, so that the binary has the best file there is. */
void binary_settle(Binary *binary, Artifact artifact, Progress *progress);

/* Calls `take` with each local path that the ID leads to, until it returns true. */
typedef bool PathTaker(void *context, const char *path);
bool offer_paths_by_id(Session *session, const BuildId *id, PathTaker *take, void *context);
/* Those in the download cache, unless the session wants whole files. */
bool offer_outlines(Session *session, const BuildId *id, PathTaker *take, void *context);
bool offer_indexed_paths(Session *session, uint64_t key, PathTaker *take, void *context);
bool offer_path(PathTaker *take, void *context, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
