/* Which arguments of the C library's functions are pointers that they use. */
#pragma once

/* A letter for each argument: `r` if it is read through, `w` if written through, `u` if both.
 * NULL for a function that is not listed. */
const char *pointer_arguments_of(const char *function);
