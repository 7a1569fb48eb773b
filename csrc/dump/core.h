/* ELF cores, as the kernel, gcore and qemu write them. */
#pragma once

#include "dump/dump.h"

/* All read from dump->pages; the first only as far as dump->expected_size needs. */
MUST_USE bool core_read_size(Dump *dump, Error *error);
/* Its segments and notes, but none of its memory. */
MUST_USE bool core_read_outline(Dump *dump, Error *error);
MUST_USE bool core_read(Dump *dump, Error *error);
/* After a failure to read a core: if its compressed data is corrupt, that becomes the error. */
void blame_compression(Dump *dump, Error *error);
