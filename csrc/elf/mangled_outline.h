/* The qualified name in a C++ symbol that libiberty cannot read, such as those that clang 18 and
 * later give to templates with concepts, `requires` or `enable_if`. */
#pragma once

#include "base/text.h"

typedef bool Demangler(const char *symbol, Text *name);

/* Appends a name like `Table::find<...>`, without parameters. `encoding` is what follows `_Z`, and
 * `demangle` spells its operators. False, with nothing appended, if the name is malformed. */
bool mangled_outline(const char *encoding, Demangler *demangle, Text *name);
