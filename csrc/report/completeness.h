#pragma once

#include "report/report.h"

/* Sets report->complete, and warns of what is missing and how to get it. */
void judge_completeness(Report *report);
