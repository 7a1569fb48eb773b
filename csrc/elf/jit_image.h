/* An ELF image that a JIT compiler has left in memory for debuggers. It is mostly a relocatable
 * object, in which only the addresses of the sections have been filled in. */
#pragma once

#include "dump/dump.h"
#include "elf/elf_file.h"

/* `image` is where it lies in the dump. Appends where its code is. This only peeks. Returns the
 * number of sections that it looked at. */
size_t jit_image_list_code(Dump *dump, Range image, Ranges *code);
/* The image as if it were linked, so that an offset in it is an address in the process. It has only
 * the symbols, DWARF and unwind rules, so no constants reach a slim core. NULL if it is damaged. */
ElfFile *jit_image_open(Dump *dump, Range image);
