/* Messages between the engine and gdbext-fetch, one to a packet of a SOCK_SEQPACKET socket. Both
 * sides come from one build. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

typedef enum { ARTIFACT_EXECUTABLE, ARTIFACT_DEBUGINFO, ARTIFACT_SOURCE } Artifact;

static inline const char *artifact_name(Artifact artifact)
{
    return (const char *[]){"executable", "debuginfo", "source"}[artifact];
}

typedef struct {
    Artifact artifact;
    bool only_once; /* no retries */
    char build_id[132];
    char server[2048];
    char token[8192]; /* empty if there is none */
    char cache[PATH_MAX];
    char source_path[PATH_MAX];
} FetchRequest;

typedef enum {
    FETCH_RUNNING,
    FETCH_FOUND,
    FETCH_ABSENT, /* the server said so */
    FETCH_FAILED,
    FETCH_SILENT, /* unreachable, so other requests would fail too */
} FetchState;

typedef struct {
    FetchState state;
    uint64_t done, total;
    uint64_t waited_ms;  /* in the last try */
    char text[PATH_MAX]; /* the file's path, or why there is none */
} FetchReply;
