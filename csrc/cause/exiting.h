/* A thread that was ending the process while another one crashed. */
#pragma once

#include "model/analysis.h"

/* Sets crash.exiting. */
void find_exiting_thread(Analysis *analysis);
