#pragma once

#include "model/analysis.h"

/* Sets the cause's kind and message if its SIGSEGV came from running out of stack. */
bool explain_overflow(Analysis *analysis, const Accesses *accesses);
