/* What the fuzz targets share. FUZZ_FILES names the folder that seeds.py made beside the seeds. */
#pragma once

#include "../c/check.h"
#include "languages/cpython/python.h"
#include "report/report.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A file in memory with this content, and the path that opens it. */
typedef struct {
    int fd;
    char path[32];
} MemoryFile;

MemoryFile memory_file(const void *bytes, size_t size);
/* Likewise, but a pipe, which holds at most 1 MiB. */
MemoryFile memory_pipe(const void *bytes, size_t size);
void memory_file_close(MemoryFile *file);

/* A path under FUZZ_FILES, for the caller to free. */
char *fixture_path(const char *name);
/* It finds the seeds' programs and libraries, and asks no server. */
Session fuzz_session(void);
/* One that lasts from input to input, as in a gdb or a triage, and so has the programs read. */
Session *lasting_session(void);

/* Whether an input also takes the steps that cost most. Some do, and in a replay all. */
bool goes_in_full(const void *input, size_t size);

/* Has the sanitizer check a string that the binding would read. NULL is allowed. */
void touch(const char *text);
void touch_python(const Python *python);
/* Checks that a failure was given a message. */
static inline bool explained(bool succeeded, const Error *error)
{
    CHECK(succeeded || (error->code && error->message[0]));
    return succeeded;
}

/* Makes the report and renders it in every form. */
bool report_on(Dump *dump, Session *session);
/* Does all that the commands do with a dump: reports it, slims it and opens the result. */
void examine(const char *path);
