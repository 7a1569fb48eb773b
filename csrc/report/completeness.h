#pragma once

#include "model/analysis.h"

#define DAMAGE_WARNING                                                                             \
    "Part of the dump cannot be read: %s. Copy it again from where it was written."

/* Sets report->complete, and warns of what is missing and how to get it. */
void judge_completeness(Analysis *analysis);
