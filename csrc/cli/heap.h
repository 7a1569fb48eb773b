/* `gdbext heap`. */
#pragma once

#include "cli/job.h"

MUST_USE bool run_heap(Job *job, Error *error);
