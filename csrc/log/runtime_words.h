/* What the runtimes say before they abort, whether it is read from a log or from memory. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether this is glibc's allocator reporting that its bookkeeping is damaged. */
bool is_heap_complaint(const char *text);
/* Whether this is a failed assertion of glibc's or libstdc++'s, in English. */
bool is_failed_assertion(const char *text);
/* The first ":46" that is followed by `ending`, as in "shop.cc:46: "; or NULL. */
const char *find_line_number(const char *text, const char *ending);
/* How much of a line such as "AddressSanitizer: heap-use-after-free on address 0x10 at pc 0x20"
 * tells the finding. */
size_t finding_length(const char *line);
/* The check of UndefinedBehaviorSanitizer's that prints these words after "runtime error: ", named
 * as its handler is; or NULL. */
const char *check_that_says(const char *finding);
