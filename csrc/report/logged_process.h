/* A crash log in a core's stead. Its stack is given, and its words stand in for memory. */
#pragma once

#include "model/analysis.h"

/* Finds the files of the log's frames, and makes of them the dump's modules, the report's process
 * and its one stack. */
MUST_USE bool open_logged(Analysis *analysis, Dump *dump, Session *session, Progress *progress,
                          Error *error);
