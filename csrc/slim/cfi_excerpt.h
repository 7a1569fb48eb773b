#pragma once

#include "base/text.h"
#include "elf/elf_file.h"

/* Appends the entries of the file's .eh_frame, or else its .debug_frame, that cover any of the
 * sorted `offsets`. The result is a valid section at the address of the original. */
void cfi_excerpt(ElfFile *file, bool is_eh_frame, const Ranges *offsets, Text *excerpt);
