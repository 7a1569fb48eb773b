/* One run of a command, and the place where it runs: the executable, Python's shell, or gdb. */
#pragma once

#include "cli/arguments.h"
#include "fingerprint/roles.h"
#include "render/terminal.h"

typedef struct Job Job;

typedef struct {
    void *context;
    const char *fetcher;
    bool colour;       /* on standard output */
    size_t width;      /* likewise */
    bool has_target;   /* a core or process of its own, for a command without a dump */
    bool is_streaming; /* the result is written as it comes, so no progress line is */
    Progress progress;
    bool (*write)(Job *job, const Text *result, Error *error);
    void (*say)(void *context, const char *line); /* to standard error */
    /* Makes a report that needs Python: from saved JSON (else `saved` is NULL), of the host's own
     * target, or with variables. */
    bool (*ask_python)(Job *job, const Dump *saved, Report *report, Error *error);
    /* Is told of a report while its dump can still be opened. May be NULL. */
    bool (*reported)(Job *job, Error *error);
    /* If `has_target`: gives the path of its core, or else its process. */
    bool (*open_target)(Job *job, const char **path, Dump **process, Error *error);
} Host;

struct Job {
    Host host;
    Arguments arguments;
    Session session;
    Noise noise;
    Arena arena;
    Status status;
    /* What it has made. Nothing is delivered unless the whole attempt succeeds. */
    Text result;
    const char *partial_file, *final_file;
    const char *remark;
};

static inline const char *dump_of(const Job *job)
{
    return job->arguments.operands.count ? job->arguments.operands.items[0] : NULL;
}

static inline bool is_standard_stream(const char *path)
{
    return !path || same_text(path, "-");
}

/* For a result as text. */
static inline Terminal terminal_of(Job *job)
{
    return is_standard_stream(job->arguments.output)
               ? (Terminal){&job->result, job->host.colour, job->host.width}
               : (Terminal){&job->result, false, USUAL_WIDTH};
}
