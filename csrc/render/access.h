/* The sentence on a failed access, as in "read of order->account->limit: order->account is null".
 */
#pragma once

#include "model/report.h"

/* Appends nothing if the report's message says as much. */
void append_access(Text *line, const Report *report);
/* Whether that sentence leaves nothing for the message to add. */
bool access_says_all(const CrashReport *crash);
