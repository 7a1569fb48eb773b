#pragma once

#include "dump/dump.h"

/* Looks for a crash in a text file, and sets dump->log. If there is none, `error` stays as it is,
 * or gets a better message. The dump gets its thread and modules only once files have been found
 * for the log's frames: see analysis/logged.h. */
bool crash_log_read(Dump *dump, Error *error);
