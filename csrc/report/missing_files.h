#pragma once

#include "model/analysis.h"

/* Makes the report incomplete, and names the library, where a missing file may have changed the
 * frames of the program, the cause or the fingerprint. */
void judge_missing_files(Analysis *analysis);
