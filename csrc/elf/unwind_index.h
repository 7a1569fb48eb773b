/* The unwind index of 32-bit ARM, .ARM.exidx, and its table .ARM.extab. It stands where other
 * processors have .eh_frame, but describes a frame only as it is at the function's calls. */
#pragma once

#include "arch/registers.h"
#include "base/text.h"
#include "elf/elf_file.h"

#define UNWIND_INDEX ".ARM.exidx"
#define UNWIND_INDEX_TABLE ".ARM.extab"

/* Offsets count from the value of the `base` register. */
typedef struct {
    unsigned base;
    int64_t callers_sp;
    uint32_t saved; /* a bit for each register */
    int64_t saved_at[REGISTER_COUNT];
} IndexedFrame;

/* False if the function at `offset` has no entry, or one that says that it cannot be unwound. */
bool unwind_index_frame(const ElfFile *file, uint64_t offset, IndexedFrame *frame);
/* Appends the entries that cover any of the sorted `offsets`. The results are valid sections at the
 * addresses of the originals. */
void unwind_index_excerpt(const ElfFile *file, const Ranges *offsets, Text *rows, Text *table);
