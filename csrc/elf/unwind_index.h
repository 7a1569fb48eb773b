/* A file's .ARM.exidx and .ARM.extab. */
#pragma once

#include "base/text.h"
#include "elf/elf_file.h"
#include "layout/arm_unwind.h"

#define UNWIND_INDEX ".ARM.exidx"
#define UNWIND_INDEX_TABLE ".ARM.extab"

/* False if the function at `offset` has no entry, or one that says that it cannot be unwound. */
bool unwind_index_frame(const ElfFile *file, uint64_t offset, IndexedFrame *frame);
/* Appends the entries that cover any of the sorted `offsets`. The results are valid sections at the
 * addresses of the originals. */
void unwind_index_excerpt(const ElfFile *file, const Ranges *offsets, Text *rows, Text *table);
