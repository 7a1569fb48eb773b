/* Whether a file is the very build that a dump has loaded. */
#pragma once

#include "find/binary.h"

/* `vouched`: the user pointed at the file, with --symbols or --sysroot. `dump` may be NULL. */
Match match_file(const ElfFile *file, const Module *module, Dump *dump, bool vouched);
/* False if llvm-bolt has rewritten only one of them. Either may be NULL. */
bool same_code_layout(const ElfFile *file, const ElfFile *other);

/* patchelf may add pages in front of a non-PIE program, and keeps its build ID. So that the patched
 * file and its debug file agree on offsets, both count from the module's start in the process. */
uint64_t fixed_start_of(const Module *module); /* 0 if it is no such program */
void count_offsets_from(ElfFile *file, uint64_t fixed_start);

/* Whether patchelf or the like has changed the loaded copy and not the file, or the reverse. */
bool has_other_headers(const ElfFile *file, const Module *module);

/* Differs between modules with one build ID that cannot share their files. */
uint64_t module_variant(const Module *module);
