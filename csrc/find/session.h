/* The symboliser's state across dumps: where files are looked for, and the builds met so far.
 * One thread uses a session at a time. */
#pragma once

#include "find/archives.h"
#include "find/binary.h"
#include "find/downloads.h"
#include "find/folder_index.h"
#include "find/retention.h"

typedef struct {
    Strings folders;           /* stores, .build-id trees, other directories, archives or files */
    Strings withheld;          /* build IDs in hex, whose files count as absent everywhere */
    const char *sysroot;       /* may be NULL */
    const char *system_debug;  /* /usr/lib/debug */
    const char *address_cache; /* may be NULL */
    const char *archive_cache; /* may be NULL */
    const char *disassembler;  /* Capstone's library, which lies beside the fetcher; or NULL */
    bool use_recorded_paths;   /* whether a path that a dump names may be opened */
    bool only_stored_sources;  /* none is read from the path that DWARF or a log names */
    DownloadOptions downloads;
} SymbolOptions;

struct Session {
    Arena arena; /* for the options' strings */
    SymbolOptions options;
    Retention binaries;
    bool has_grown; /* since it last made room */
    FolderIndex index;
    Archives archives;
    Downloads *downloads;
    Progress *progress; /* of the running attempt's dump, or NULL */
    bool logs_usage;    /* for builds that it meets from now on */
};

/* Fill in the options of a zeroed Session, then start it. */
void session_start(Session *session);
/* Unpacks those of its places that are archives, packages or images, unless they are cached. */
MUST_USE bool session_open_archives(Session *session, Progress *progress, Error *error);
void session_end(Session *session);
/* Registers the session with the running attempt, as session_binary does. When the attempt ends,
 * the session checks that no file has changed and drops failed builds, so release all first. */
void session_use(Session *session);
/* Starts a job, such as one dump. Any Binary of an earlier job may be freed from now on. */
void session_trim(Session *session);
/* Starts the job of one dump, with the symbols of its archive if it came in one. */
MUST_USE bool session_begin_dump(Session *session, const Dump *dump, Progress *progress,
                                 Error *error);
bool session_withholds(const Session *session, const BuildId *id);
/* The files that may have this key; see folder_index.h. */
const IndexEntry *session_find_indexed(Session *session, uint64_t key, size_t *count);
/* Call before DWARF is read, to bound memory over many jobs. */
void session_make_room(Session *session);
void session_forget(Session *session); /* drops every Binary */
/* Fails the attempt now, and not only at its end, if a file that it used has changed. */
void session_verify(const Session *session);

/* A Binary with no files, which the session does not own. NULL when memory runs out. */
Binary *binary_create(Session *session, const Module *module);
