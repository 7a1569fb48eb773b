/* Signals that the process raised itself: what the runtime's frames and last words say. */
#pragma once

#include "model/analysis.h"

void explain_abort(Analysis *analysis);
