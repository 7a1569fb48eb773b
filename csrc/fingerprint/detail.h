/* The part of a crash's message that stays the same from run to run and from build to build. */
#pragma once

#include "base/text.h"
#include "fingerprint/rules.h"
#include "model/report.h"

/* The expression of an assertion or a check, or the type of an exception. `message` may be NULL. */
void append_detail(Text *detail, Kind kind, const char *message, Rules rules);
/* Where a failed check's expression starts, or NULL. A log may know it as no more than an abort. */
const char *failed_check(Kind kind, const char *message);
