/* Recognises vendored code and package managers' caches by a source file's path. */
#pragma once

#include "base/text.h"

/* The length of the start of `file` that names its package, with the last slash; 0 if it is in
 * none. For /ci/third_party/zlib/inflate.c, that is /ci/third_party/. */
size_t package_length(const char *file);
/* Whether the file is in the cache directory that Conan 2 would give a package named `program`. */
bool is_in_conan_package_of(const char *file, const char *program);
