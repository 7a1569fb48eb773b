/* `gdbext symbols list`. Python's start takes longer than listing a small tree, so the executable
 * lists plain directories itself. With options, files or archives, Python finds what to list. */
#pragma once

#include "base/text.h"
#include "store/inventory.h"

/* `build_id` is NULL if the file has none. */
void append_listed_file(Text *text, const char *name, const char *build_id, Content content,
                        bool has_dwarf, bool has_symtab);

/* `words` are those after `gdbext`, and end with NULL. */
bool is_plain_listing(char *const *words);
MUST_USE bool run_plain_listing(char *const *words, Progress *progress, Error *error);
