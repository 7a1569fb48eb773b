/* The search table of .eh_frame_hdr, which tells a stripped file's functions apart. */
#pragma once

#include "elf/elf_file.h"

/* From the start of the function at `offset` to that of the next one that has unwind rules. */
bool unwind_table_extent(const ElfFile *file, uint64_t offset, Range *extent);
