/* Messages between the engine and gdbext-fetch, one to a packet of a SOCK_SEQPACKET socket. Both
 * sides come from one build. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/vec.h"

enum { FETCH_RANGES_MAX = 256, TOKEN_SIZE = 8192, AUTHORIZATION_SIZE = TOKEN_SIZE + 32 };

typedef enum { ARTIFACT_EXECUTABLE, ARTIFACT_DEBUGINFO, ARTIFACT_SOURCE } Artifact;

static inline const char *artifact_name(Artifact artifact)
{
    return (const char *[]){"executable", "debuginfo", "source"}[artifact];
}

typedef struct {
    Artifact artifact;
    bool only_once;    /* no retries */
    bool takes_pieces; /* in place of a large file */
    char build_id[132];
    char server[2048];
    char token[TOKEN_SIZE]; /* empty if there is none */
    char cache[PATH_MAX];
    char source_path[PATH_MAX];
    size_t range_count; /* unless it is 0, the request is for these ranges of the build's pieces */
    Range ranges[FETCH_RANGES_MAX];
} FetchRequest;

/* False if it has no token. */
static inline bool authorization_of(const FetchRequest *request, char header[AUTHORIZATION_SIZE])
{
    snprintf(header, AUTHORIZATION_SIZE, "Authorization: Bearer %.8191s", request->token);
    return request->token[0];
}

typedef enum {
    FETCH_RUNNING,
    FETCH_FOUND,
    FETCH_FOUND_PIECES, /* their copy has the blocks of the outlines */
    FETCH_ABSENT,       /* the server said so */
    FETCH_FAILED,
    FETCH_SILENT, /* unreachable, so other requests would fail too */
} FetchState;

typedef struct {
    FetchState state;
    uint64_t done, total;
    uint64_t waited_ms;  /* in the last try */
    char text[PATH_MAX]; /* the file's path, or why there is none */
} FetchReply;
