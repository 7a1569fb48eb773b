/* Files from debuginfod servers, fetched side by side by a pool of gdbext-fetch processes. */
#pragma once

#include "base/progress.h"
#include "base/vec.h"
#include "find/fetch_protocol.h"
#include "io/elf_headers.h"

typedef struct {
    const char *url;
    const char *token; /* may be NULL */
} Server;

typedef struct {
    const char *fetcher; /* the program */
    const char *cache;
    VEC(Server) servers;    /* asked in this order */
    bool wants_whole_files; /* until the attempt ends; else a large build comes in pieces */
} DownloadOptions;

typedef struct {
    const char *path;    /* NULL if no server had it */
    const char *server;  /* the one that did */
    Strings tried;       /* "URL (why)" for those that did not */
    const char *failure; /* if no path: the first server error, or NULL */
    bool in_pieces;      /* the path is that of an outline */
} DownloadResult;

/* Whether a downloaded file is the one that `id` names. */
typedef bool DownloadCheck(const char *path, const BuildId *id);

typedef struct Downloads Downloads;
typedef struct Download Download;

/* NULL if there are no servers, or no memory. The other functions accept that. */
Downloads *downloads_create(const DownloadOptions *options);
void downloads_destroy(Downloads *downloads);
/* From now on, what has failed so far is asked for again. Earlier results become invalid. */
void downloads_renew(Downloads *downloads);

bool is_download(const DownloadOptions *options, const char *path);
/* Deletes a damaged file if it is a download, which libdebuginfod would otherwise serve again. */
void download_discard(const Downloads *downloads, const char *path);

/* Each file is asked for once, however often this is called. `check` and `source` may be NULL. */
Download *download_start(Downloads *downloads, const BuildId *id, Artifact artifact,
                         const char *source, DownloadCheck *check);
/* The same for a build's executable or debug file, or its outline; see elf/outline.h. */
Download *download_build(Downloads *downloads, const BuildId *id, Artifact artifact);
/* Adds ranges to the cache's copy of a build's pieces, and waits. Never NULL. */
const DownloadResult *download_ranges(Downloads *downloads, const BuildId *id, const Ranges *ranges,
                                      const char *label, Progress *progress);
/* Never NULL. `label` names the file in the progress line. */
const DownloadResult *download_wait(Downloads *downloads, Download *download, const char *label,
                                    Progress *progress);
