/* The raw bytes of a file or a pipe, readable at any offset: what a pipe has delivered is copied to
 * a scratch file, in case it is needed again. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <time.h>

#include "base/progress.h"

enum { INPUT_HEAD = 4096 };

/* Gives the next bytes of something that is no file. `*got` is short only at the end. */
typedef bool InputSource(void *context, uint8_t *buffer, size_t size, size_t *got, Error *error);

typedef struct {
    int fd;
    InputSource *source; /* in place of `fd`, or NULL */
    void *context;
    bool is_pipe;
    struct timespec modified;
    uint64_t size; /* of a pipe: what has arrived so far */
    uint8_t head[INPUT_HEAD];
    size_t head_size;
    bool last_pass; /* set it if no later byte will be read twice */
    int spool;
    Error spool_error; /* matters only if the bytes are needed again */
    Progress *progress;
} Input;

/* `-` is standard input. Call input_close after either, whatever they return. */
MUST_USE bool input_open(Input *input, const char *path, Progress *progress, Error *error);
MUST_USE bool input_adopt(Input *input, int fd, Progress *progress, Error *error);
/* Like a pipe, but only its head can be read twice. It may be empty, and needs no closing. */
MUST_USE bool input_from_source(Input *input, InputSource *source, void *context,
                                Progress *progress, Error *error);
void input_close(Input *input);
/* Hands over a regular file with the bytes; of a pipe, with those that have arrived. */
MUST_USE bool input_take_file(Input *input, int *fd, Error *error);

/* `*got` is short only at the end. A pipe cannot be read beyond `size`. */
MUST_USE bool input_read(Input *input, uint64_t offset, uint8_t *buffer, size_t size, size_t *got,
                         Error *error);
