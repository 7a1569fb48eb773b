#pragma once

#include "dump/dump.h"

enum { LOG_CRASHES_MAX = 10000 };

/* Looks for crashes in a text file, and sets dump->log to the first. Without any, a debugger's
 * stacks will do, and its signal is then 0. If there certainly is none,
 * `error` stays ERROR_NOT_A_DUMP. `holds_result` is set if the text has a saved report or triage in
 * it. The dump gets its thread and modules only once files have been found for the log's frames:
 * see report/logged_process.h. */
MUST_USE bool crash_log_read(Dump *dump, bool *holds_result, Error *error);
/* Makes the dump stand for another of its crashes, counted from 0. Free the analysis of the one
 * before first. */
void crash_log_choose(Dump *dump, size_t index);
