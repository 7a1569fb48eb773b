#pragma once

#include "report/report.h"

/* Names each library whose file was written to while it was loaded. */
void judge_overwritten(Report *report);
