/* A minidump has no ELF headers for its modules, so their extents come from their files. */
#pragma once

#include "find/binary.h"

/* Corrects the module's extent and code, once the binary has a file. */
void fit_module_to_file(Dump *dump, Module *module, const Binary *binary);
/* Whether the file takes up exactly the room that Crashpad recorded. */
bool same_extent(const ElfFile *file, const Module *module);
/* Whether `id` is what Breakpad makes up for this file, having found no build ID in it. */
bool same_text_hash(const ElfFile *file, const BuildId *id);
