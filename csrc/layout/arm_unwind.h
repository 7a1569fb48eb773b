/* Reads the unwind index of 32-bit ARM, .ARM.exidx, and its table .ARM.extab. It stands where other
 * processors have .eh_frame, but describes a frame only as it is at the function's calls. */
#pragma once

#include "base/reader.h"

enum { UNWIND_ROW_SIZE = 8, CANNOT_UNWIND = 1, ARM_REGISTERS = 16 };
static const uint32_t UNWIND_IS_COMPACT = 1U << 31;

typedef struct {
    Reader rows, table;
    uint64_t rows_address, table_address;
    size_t count;
} UnwindIndex;

typedef struct {
    Reader words; /* empty if the function cannot be unwound */
    size_t first; /* how many of their bytes come before the opcodes */
    bool is_in_row;
} UnwindEntry;

/* Offsets count from the value of the `base` register. */
typedef struct {
    unsigned base;
    int64_t callers_sp;
    uint32_t saved; /* a bit for each register */
    int64_t saved_at[ARM_REGISTERS];
} IndexedFrame;

/* Both words of a row may hold a 31-bit distance from the word itself. */
uint32_t unwind_index_address(UnwindIndex *index, size_t position);
/* How many functions start at or before `address`. */
size_t unwind_index_rows_up_to(UnwindIndex *index, uint64_t address);
UnwindEntry unwind_index_entry(UnwindIndex *index, size_t row);
/* False if the function at `address` has no entry, or one that says that it cannot be unwound. */
bool unwind_index_read(UnwindIndex *index, uint64_t address, IndexedFrame *frame);
