/* Whether descriptor 2 is standard error. A program that has closed it gets that number for the
 * next file or connection that it opens, and a report must not be written into its database. */
#pragma once

#include <stdbool.h>

void stderr_remember(void);
bool stderr_is_for_messages(void);
