/* Makes a crash log serve in place of a core: its trace gives the modules, the threads and the
 * stacks. */
#pragma once

#include "model/analysis.h"

/* Finds the files of the log's frames, and makes of them the dump's modules, the report's process
 * and its stacks. */
MUST_USE bool open_logged(Analysis *analysis, Dump *dump, Session *session, Progress *progress,
                          Error *error);
/* Once the report is made: takes out what was only assumed so that it could be made, such as
 * invented addresses. */
void finish_logged(Analysis *analysis);
