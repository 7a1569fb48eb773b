/* What the environment's variables say of caches and symbol servers. */
#pragma once

#include "find/session.h"

/* A variable's value, or NULL if it is unset or empty. */
const char *setting(const char *variable);

/* The directory of gdbext's own caches, and the debuginfod client's, which gdb and elfutils share.
 */
MUST_USE bool find_caches(Arena *arena, const char **own, const char **downloads, Error *error);
/* Where unpacked archives are kept, within `own`. */
const char *archive_cache_in(const char *own, Arena *arena);

/* Those of DEBUGINFOD_URLS, with their tokens. */
MUST_USE bool find_servers(Arena *arena, DownloadOptions *options, Error *error);
/* The token that GDBEXT_READ_TOKENS binds to the longest prefix of this URL, or NULL. */
MUST_USE bool find_token(const char *url, Arena *arena, const char **token, Error *error);

typedef struct {
    Strings symbols;
    const char *sysroot; /* may be NULL */
    bool offline;
} SymbolPlaces;

/* Sets the options of a zeroed session from the user's places and the environment, except for the
 * fetcher. Call session_end whatever this returns. */
MUST_USE bool session_configure(Session *session, const SymbolPlaces *places, Error *error);
