/* The file that -o names. */
#pragma once

#include "base/text.h"
#include "base/vec.h"

/* No result replaces a file that another argument names, nor a dump, as after `-o core.*`. */
MUST_USE bool check_output(const char *output, const Strings *inputs, bool may_replace_slim,
                           Error *error);
/* A descriptor of that file, or of standard output for NULL and `-`; else -1. */
int open_output(const char *output, Error *error);
MUST_USE bool write_output(const char *output, const Text *result, Error *error);
bool fail_output(const char *output, Error *error); /* by errno */

/* Whether standard output may be coloured. */
bool wants_colour(void);
/* Its columns: COLUMNS, else the terminal's, else the usual number. */
size_t output_width(void);
