/* How much a program asked for when it got std::bad_alloc. */
#pragma once

#include "model/analysis.h"

/* In bytes; 0 unless operator new is still on the crashed thread's stack. */
uint64_t find_requested_size(Analysis *analysis);
