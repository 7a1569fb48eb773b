/* The symboliser's state across dumps: where files are looked for, and the builds met so far.
 * One thread uses a session at a time. */
#pragma once

#include "symbols/binary.h"
#include "symbols/downloads.h"
#include "symbols/folder_index.h"

typedef struct {
    Strings folders;           /* stores, .build-id trees, heaps of files, or single files */
    const char *sysroot;       /* may be NULL */
    const char *system_debug;  /* /usr/lib/debug */
    const char *address_cache; /* may be NULL */
    bool use_recorded_paths;   /* whether a path that a dump names may be opened */
    DownloadOptions downloads;
} SymbolOptions;

struct Session {
    Arena arena; /* for the options' strings */
    SymbolOptions options;
    Map binaries;
    size_t count_before_job, largest_job; /* in binaries */
    FolderIndex index;
    Downloads *downloads;
    bool logs_usage; /* for builds that it meets from now on */
};

/* Fill in the options of a zeroed Session, then start it. */
void session_start(Session *session);
void session_end(Session *session);
/* Bounds memory over many dumps. Invalidates every Binary, so call it only between jobs. */
void session_trim(Session *session);
void session_forget(Session *session); /* likewise, but always drops them */

/* One with no files yet, and not in the session's table. NULL when memory runs out. */
Binary *binary_create(Session *session, const Module *module);

/* A module's build, with the files that this machine has for it. NULL when memory runs out. `dump`
 * is NULL for a module that is known only by its build ID or path. */
Binary *session_binary(Session *session, const Module *module, Dump *dump);

/* Starts to download what is lacking, without waiting. */
void binary_request(Binary *binary, Artifact artifact);
/* Waits for that download, so that the binary has the best file there is. */
void binary_settle(Binary *binary, Artifact artifact, Progress *progress);
