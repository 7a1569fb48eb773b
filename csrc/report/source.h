/* Source files that are known to belong to a build. */
#pragma once

#include "model/report.h"

enum { CONTEXT_LINES = 3 };

/* The lines around the one that crashed. */
typedef struct {
    const char *file;
    uint32_t first_line, marked_line, count;
    const char *lines[2 * CONTEXT_LINES + 1];
} Excerpt;

/* Bazel records its directory as /proc/self/cwd, which now means that of whoever reads it. */
bool depends_on_reader(const char *file);

/* A local path with the content that a frame's file had when its module was built, or NULL. A
 * failure makes the report incomplete, with a warning; the frames stand, so it is none of the
 * report's `failures`. */
const char *find_source(Report *report, const Frame *frame, Session *session, Progress *progress);
/* That content, to be freed, if it can be had without a download; else NULL. */
char *read_local_source(Report *report, const Frame *frame, const Session *session);
/* The same for a file that only a log names, if it is older than that log. */
char *read_logged_source(const Frame *frame, const struct timespec *logged);
/* It has no lines if they cannot be had. */
Excerpt find_excerpt(Report *report, Session *session, Progress *progress);
