/* The commands that run without Python. */
#pragma once

#include "cli/job.h"

typedef struct {
    const char *name;
    const Syntax *syntax;
    bool (*work)(Job *job, Error *error);
} Command;

const Command *command_named(const char *name); /* or NULL */

/* For a job with its host and arguments. Unless this fails, job->status is the exit status. */
MUST_USE bool command_run(const Command *command, Job *job, Error *error);
void job_free(Job *job);
