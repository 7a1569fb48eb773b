/* `gdbext report` and `gdbext modules`. */
#pragma once

#include "cli/job.h"

MUST_USE bool run_report(Job *job, Error *error);
MUST_USE bool run_modules(Job *job, Error *error);
