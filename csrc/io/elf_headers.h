/* ELF headers and notes read straight from bytes. libelf needs a whole file; this also works on a
 * stream, a module's first page in a dump, or the first block of a file. */
#pragma once

#include <libelf.h>

#include "base/error.h"
#include "base/reader.h"

enum { BUILD_ID_MAX = 64, BUILD_ID_HEX_SIZE = 2 * BUILD_ID_MAX + 1 };

typedef struct {
    uint8_t size; /* 0 if there is none */
    uint8_t bytes[BUILD_ID_MAX];
} BuildId;

typedef struct {
    const char *owner;
    uint32_t type;
    Reader content;
} ElfNote;

/* Both classes are widened to the 64-bit structures, in this machine's byte order. */
bool elf_parse_header(const void *bytes, size_t size, Elf64_Ehdr *header);
/* In either byte order, and whatever else is wrong with its header. */
bool is_elf_core(const uint8_t *bytes, size_t size);
bool elf_parse_segment(const Elf64_Ehdr *header, Reader *table, Elf64_Phdr *segment);
bool elf_next_note(Reader *notes, uint64_t alignment, ElfNote *note);

bool build_id_set(BuildId *id, const void *bytes, size_t size);
bool build_id_from_note(const ElfNote *note, BuildId *id);
/* For a Go program without a GNU build ID: the first 20 bytes of the SHA-256 of Go's own. */
bool build_id_from_go_note(const ElfNote *note, BuildId *id);
/* Either of those. Call it within attempt_guard. */
bool build_id_of_elf(Elf *elf, BuildId *id);
bool build_id_parse(const char *hex, BuildId *id);
bool build_id_equal(const BuildId *a, const BuildId *b);
const char *build_id_hex(const BuildId *id, char hex[BUILD_ID_HEX_SIZE]);
/* Reads only the headers it needs. False if the file is not ELF; an ELF file may have no ID. */
MUST_USE bool build_id_read(int fd, BuildId *id);
