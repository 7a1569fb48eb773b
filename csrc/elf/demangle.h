#pragma once

#include "base/text.h"

bool is_mangled(const char *symbol);
/* Appends a symbol as people write it: demangled, without its version or a clone's suffix. */
void demangle(const char *symbol, Text *name);
/* The same, but false and with nothing appended unless all of it could be read. */
bool demangle_fully(const char *symbol, Text *name);
/* For the name in a C++ type_info. */
void demangle_type(const char *mangled, Text *name);
/* Whether two symbols demangle to the same name, as `parse` and `parse.cold` do. */
bool same_function(const char *symbol, const char *other);
