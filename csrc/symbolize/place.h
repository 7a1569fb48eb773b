/* From the frames of a log to builds and offsets in them. What is not certain stays unplaced. */
#pragma once

#include "find/session.h"
#include "log/trace.h"

typedef struct {
    Binary *binary; /* NULL if unknown; valid until the session is trimmed */
    Range extent;   /* where it was loaded; empty if it has no file to tell */
    Range code;
    const Arch *arch; /* may be NULL */
    bool examined;
} Place;

typedef struct {
    Session *session;
    Progress *progress;
    const char *folder; /* the log's, or NULL */
    /* Is told what could not be done and why, each thing once. */
    void (*note)(void *context, const char *text);
    void *context;
    Map said;
} Placer;

/* A Place for each frame, for the caller to free; NULL when memory runs out. Corrects the kinds of
 * frames by what their code shows. */
Place *place_trace(Placer *placer, LogTrace *trace);
void placer_note(Placer *placer, const char *format, ...) __attribute__((format(printf, 2, 3)));
void placer_free(Placer *placer);
