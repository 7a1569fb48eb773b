/* Messages between the engine and gdbext-fetch, one to a packet of a SOCK_SEQPACKET socket. Both
 * sides come from one build. */
#pragma once

#include <limits.h>
#include <stdint.h>

typedef enum { ARTIFACT_EXECUTABLE, ARTIFACT_DEBUGINFO, ARTIFACT_SOURCE } Artifact;

static inline const char *artifact_name(Artifact artifact)
{
    return (const char *[]){"executable", "debuginfo", "source"}[artifact];
}

typedef struct {
    Artifact artifact;
    char build_id[132];
    char server[2048];
    char token[8192]; /* empty if there is none */
    char cache[PATH_MAX];
    char source_path[PATH_MAX];
} FetchRequest;

typedef enum {
    FETCH_RUNNING,
    FETCH_FOUND,
    FETCH_MISSING,
    FETCH_SERVER_DOWN, /* not worth asking again in this run */
} FetchState;

typedef struct {
    FetchState state;
    uint64_t done, total;
    char text[PATH_MAX]; /* the file's path, or why there is none */
} FetchReply;
