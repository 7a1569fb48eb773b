/* Which pointer a failed access or call went through. */
#pragma once

#include "model/analysis.h"

/* For a cause whose kind is a bad access or call: sets its access, pointer and suspects as far as
 * they are known, and finds a null dereference behind a large offset. */
void explain_pointer(Analysis *analysis, const Accesses *accesses);
