#pragma once

#include "base/error.h"

/* eu-strip keeps a symbol table that a relocation section links to, as one does in every static
 * program. Nothing reads those links once a file is linked, so this clears them, in place. */
MUST_USE bool symtab_links_clear(const char *path, Error *error);
