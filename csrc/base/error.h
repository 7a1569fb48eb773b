/* A fallible function takes the caller's Error last, fills it in and returns false or NULL. */
#pragma once

#include <stdbool.h>

#define MUST_USE __attribute__((warn_unused_result))
#define OUT_OF_MEMORY "out of memory; free some or raise the limit, then try again"

typedef enum {
    ERROR_NONE,
    ERROR_SYSTEM,     /* a system call failed: a missing file, a full disk */
    ERROR_NOT_A_DUMP, /* readable, but of no format that the engine knows */
    ERROR_DAMAGED,    /* of a known format, but unusable or past a limit */
    ERROR_MEMORY,
    ERROR_CHANGED, /* a file changed while it was mapped */
    ERROR_CANCELLED,
    ERROR_UNREAD,  /* the result's reader has gone, as after `| head` */
    ERROR_USAGE,   /* the command line is wrong */
    ERROR_SETTING, /* a file, a variable or a path that the user gave is wrong */
} ErrorCode;

typedef struct {
    ErrorCode code;
    char message[512]; /* the cause, then the next step */
} Error;

void error_set(Error *error, ErrorCode code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* For `return FAIL(error, ...)`. */
#define FAIL(...) (error_set(__VA_ARGS__), false)

static inline bool fail_memory(Error *error)
{
    return FAIL(error, ERROR_MEMORY, OUT_OF_MEMORY);
}
