/* Puts asyncio's tasks into the report: their states, frames, and what they wait on. */
#pragma once

#include "model/analysis.h"

MUST_USE bool report_tasks(Analysis *analysis, bool with_variables, Error *error);
