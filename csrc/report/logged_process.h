/* Makes a crash log serve in place of a core: its trace gives the modules, the thread and the
 * stack. */
#pragma once

#include "model/analysis.h"

/* Finds the files of the log's frames, and makes of them the dump's modules, the report's process
 * and its one stack. */
MUST_USE bool open_logged(Analysis *analysis, Dump *dump, Session *session, Progress *progress,
                          Error *error);
