/* The supported processors. */
#pragma once

#include "arch/arch.h"

#define ARCH_NAMES "x86-64, i386, AArch64, ARM32, RISC-V 64 or POWER"
#define MINIDUMP_ARCH_NAMES "x86-64, i386, AArch64 or ARM32"

extern const Arch *const ARCHES[]; /* ends with NULL */
/* For a log that does not reveal its processor. It decodes nothing. */
extern const Arch UNKNOWN_ARCH;

/* Each is NULL if the processor is not supported. */
const Arch *arch_for(uint16_t machine, unsigned word);
const Arch *arch_of_elf(const Elf64_Ehdr *header);
const Arch *arch_of_minidump(uint64_t processor);
const Arch *arch_named(const char *name);
/* The one that a log names in these words, such as "AMD x86-64" or "linux-aarch64". */
const Arch *arch_mentioned(const char *text);
