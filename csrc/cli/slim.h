/* `gdbext slim`. */
#pragma once

#include "cli/job.h"

MUST_USE bool run_slim(Job *job, Error *error);

/* NULL, with the path in the message, unless the file holds a process's registers and memory. */
Dump *open_process_dump(const char *path, Progress *progress, Error *error);
/* Whether none of its file is cut off or unreadable. */
bool is_whole_file(const Dump *dump);
bool run_slim_process(Job *job, Error *error);
