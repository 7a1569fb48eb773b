/* What a log says in words of the reason for the crash, and what it leaves open. */
#pragma once

#include "model/analysis.h"

/* Adds to the cause what the log says, and withdraws what only a core could show. */
void amend_from_log(Analysis *analysis);
