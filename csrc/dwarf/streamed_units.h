/* A large .debug_info that zlib has compressed, without keeping it all. One pass checks the stream,
 * and keeps the start of each unit and places to resume from. A unit is inflated again when it is
 * needed. */
#pragma once

#include "elf/elf_file.h"

/* Lists, sorted, where the units start that .debug_aranges gives these sorted offsets to. libdw can
 * tell that only once it has the units. A wrong guess costs only time. */
void guess_units(Reader aranges, uint64_t link_base, const Addresses *offsets, Addresses *units);

/* Sets the section's blocks and source, and fills in the `kept` units. Returns what to free after
 * the section, or NULL if the stream is damaged or memory runs out. */
void *stream_units(ElfFile *file, Reader zlib_stream, const Addresses *kept,
                   SparseSection *section);
