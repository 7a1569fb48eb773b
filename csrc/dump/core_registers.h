/* A thread's registers in the form that cores have them: the kernel's elf_gregset_t. */
#pragma once

#include "dump/dump.h"

size_t core_registers_size(const Arch *arch);
/* `block` is zeroed, and of that size. */
void core_registers_write(const Arch *arch, const Thread *thread, uint8_t *block);
