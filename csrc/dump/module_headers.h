/* What a module's ELF header and program headers, as they lie in the dump, say about it. */
#pragma once

#include "dump/dump.h"

typedef enum {
    NO_HEADER,   /* the dump lacks that memory */
    NOT_ELF,     /* it holds something else */
    ONLY_HEADER, /* the program headers are left out, so there is at most a build ID */
    WHOLE,
} Headers;

/* Describes the ELF file whose header is at `start`. `*last_load` is its last segment with content,
 * at the address where that is loaded. */
Headers read_module_headers(Dump *dump, uint64_t start, Module *module, Mapping *last_load);
/* Without program headers, a module is the run of one file's mappings from `start` on. Sets its
 * end, to 0 if there is no mapping, and returns whether the dump shows code among them. */
bool module_from_mappings(const Dump *dump, uint64_t start, Module *module);
