/* What a log says in words: the names of frames, and the reason for the crash. */
#pragma once

#include "fingerprint/roles.h"
#include "model/analysis.h"

/* Frames that no file could name get the names that the log has. */
void add_logged_names(Analysis *analysis, const Noise *noise);
/* Adds to the cause what the log says, and withdraws what only a core could show. */
void amend_from_log(Analysis *analysis);
