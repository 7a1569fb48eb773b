/* The filter's input: a file, which may be compressed, or a pipe, which is read as it comes. */
#pragma once

#include "io/stream.h"

typedef struct {
    int fd;
    Progress *progress;
    Input input;
    Stream *stream; /* NULL unless it is compressed */
} Source;

/* Call source_close whatever this returns. */
MUST_USE bool source_open(Source *source, int fd, Progress *progress, Error *error);
void source_close(Source *source);

/* Whether a read would return within this time. */
bool source_is_ready(const Source *source, int milliseconds);
/* Waits for at least one byte. `*got` is 0 at the end. */
MUST_USE bool source_read(Source *source, char *buffer, size_t size, size_t *got, Error *error);
