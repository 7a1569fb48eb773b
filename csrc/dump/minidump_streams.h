/* What the parts of the minidump reader share: the file's streams. */
#pragma once

#include "dump/dump.h"

typedef enum {
    STREAM_SYSTEM,
    STREAM_THREADS,
    STREAM_EXCEPTION,
    STREAM_MODULES,
    STREAM_MEMORY,
    STREAM_MEMORY_64,
    STREAM_MISCELLANY,
    STREAM_STATUS,
    STREAM_ARGUMENTS,
    STREAM_ENVIRONMENT,
    STREAM_AUXV,
    STREAM_MAPS,
    STREAM_PROC_STAT,
    STREAM_CRASHPAD,
    STREAM_COUNT,
} StreamKind;

enum { THREAD_RECORD = 48, THREAD_STACK = 24 };

typedef struct {
    Dump *dump;
    /* In the dump's arena, with a NUL after each. `bytes` is NULL if the file lists none. */
    Reader streams[STREAM_COUNT];
} Minidump;

/* The records of a stream that starts with their number. */
Reader minidump_list(const Minidump *file, StreamKind kind, size_t record_size);
bool minidump_next(Reader *list, size_t record_size, Reader *record);
/* Reads the size and offset of some of the file's bytes, and counts them as expected. */
Range minidump_location(Dump *dump, Reader *record);
/* As much of them as there is and fits. */
Reader minidump_bytes(Dump *dump, Range location, uint8_t *buffer, size_t capacity);
