/* The qualified name in a C++ symbol that libiberty cannot read, such as those that clang 18 and
 * later give to templates with concepts, `requires` or `enable_if`. */
#pragma once

#include "base/text.h"

/* Appends a name like `Table::find<...>`, without parameters. False, with nothing appended, if the
 * encoding, which is what follows `_Z`, breaks the Itanium C++ ABI's grammar before the name ends.
 */
bool mangled_outline(const char *encoding, Text *name);
