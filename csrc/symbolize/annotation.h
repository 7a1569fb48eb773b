/* The text that is added to a line: the innermost function, then a line for each that inlined it.
 */
#pragma once

#include "dwarf/answers.h"
#include "log/trace.h"

static inline bool is_known(const Location *location)
{
    return location->frames[0].function || location->frames[0].file;
}

/* Appends what goes at line->end. For a line that is wrapped, `text` must be empty. */
void annotate(Text *text, const Location *location, const LineEnd *line);
