/* Paths and packages, made shorter for people. */
#pragma once

#include "base/text.h"
#include "base/vec.h"

/* The directory, with its slash, that all absolute paths among these share and that need not be
 * repeated; or nothing. A last `src` is left to the paths, which read better as src/cart.c. */
void append_shared_folder(Text *text, const Strings *files);
/* The name and version in the JSON of a module's .note.package. */
void append_package_label(Text *text, const char *json);
