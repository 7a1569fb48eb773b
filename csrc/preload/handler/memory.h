/* Reading the process's own memory through pointers that may be wild. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* No machine has smaller pages. */
enum { SMALLEST_PAGE = 4096 };

/* Asks the kernel each time. */
bool memory_probe(uintptr_t address);

/* The functions below remember pages that were readable, and serve one thread at a time. */
void memory_forget(void);
/* How many of the `size` bytes at `address` can be read. */
size_t memory_extent(uintptr_t address, size_t size);
bool memory_readable(uintptr_t address, size_t size);
bool memory_read(uintptr_t address, void *buffer, size_t size);
/* 0 if it cannot be read. */
uintptr_t memory_word(uintptr_t address);
/* The length of the string at `address`, as far as it can be read and at most `limit`. */
size_t memory_string_length(uintptr_t address, size_t limit);
/* NULL unless a whole string of fewer than `limit` bytes is there. */
const char *memory_string(uintptr_t address, size_t limit);
