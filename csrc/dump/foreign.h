/* Cores of other operating systems, which are refused by name. */
#pragma once

#include "io/elf_headers.h"

/* These give the system's name, or NULL. FreeBSD and Solaris mark their cores in the ELF header,
 * NetBSD and OpenBSD only in their notes. */
const char *foreign_system_of_header(const uint8_t *bytes, size_t size);
const char *foreign_system_of_note(const ElfNote *note);

/* Not as "no dump": it is a crash, so triage must not pass over it. */
bool fail_foreign(const char *system, Error *error);
