/* Everything that is said about one dump. Its strings belong to the dump, the session and the
 * report's own arena. */
#pragma once

#include "fingerprint/fingerprint.h"
#include "fingerprint/roles.h"
#include "languages/cpython/python.h"
#include "trace/rings.h"

typedef struct {
    const Thread *thread;
    const Stack *stack;
    Frames frames;
    uint64_t mutex;  /* the one that it waits for, or 0 */
    int mutex_owner; /* a tid, or 0 */
    bool waits_for_gil;
    const PythonThread *python; /* NULL if it has no Python state */
} ThreadReport;

typedef struct {
    Signal signal; /* the first fault, where a handler raised another */
    Kind kind;
    bool has_address;
    const char *message;
    size_t frame;               /* the index of the physical frame that the signal came in */
    const Registers *registers; /* at that moment */
} Cause;

typedef struct {
    Process process;
    Arena arena;
    VEC(Stack) stacks;
    VEC(ThreadReport) threads; /* the crashed one first; in a snapshot, the main one */
    VEC(size_t) deadlock;      /* indices of threads that each wait for the next */
    Rings rings;
    Trace last_calls; /* of the first thread */
    Python python;
    Cause cause;
    Fingerprint fingerprint;
    bool complete;
    Strings warnings;
    Strings failures; /* those warnings that put the fingerprint in doubt; see failures.h */
} Report;

/* Call report_free whatever this returns. */
MUST_USE bool report_build(Report *report, Dump *dump, Session *session, const Noise *noise,
                           Progress *progress, Error *error);
void report_free(Report *report);
/* Gets the files that a debugger needs beyond those that the report did. */
void report_gather_files(Report *report);
/* In place of both, where only the modules' files are wanted. It reads no names. */
MUST_USE bool report_only_files(Report *report, Dump *dump, Session *session, Progress *progress,
                                Error *error);

void report_warn(Report *report, const char *format, ...) __attribute__((format(printf, 2, 3)));
