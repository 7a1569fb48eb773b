/* ELF cores, as the kernel, gcore and qemu write them. */
#pragma once

#include "dump/dump.h"

/* Both read from dump->pages. */
bool core_read_header(Dump *dump, Elf64_Ehdr *header, Error *error);
bool core_read(Dump *dump, Error *error);

/* Adds what one PT_NOTE segment says of threads, the signal and mapped files. */
bool core_parse_notes(Dump *dump, Reader notes, Error *error);
