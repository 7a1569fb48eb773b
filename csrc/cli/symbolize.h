/* `gdbext symbolize`. */
#pragma once

#include "cli/job.h"

MUST_USE bool run_symbolize(Job *job, Error *error);
