#include "io/elf_headers.h"

#include <ctype.h>
#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <sha2.h>

#include "base/text.h"
#include "base/vec.h"
#include "io/files.h"

/* Linkers put the program headers and the build ID within this much. */
enum { FIRST_BLOCK = 1024 };

static size_t word_size(const Elf64_Ehdr *header)
{
    return header->e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
}

bool elf_parse_header(const void *bytes, size_t size, Elf64_Ehdr *header)
{
    Reader reader = reader_over(bytes, size);
    const uint8_t *ident = read_bytes(&reader, EI_NIDENT);
    if (!ident || memcmp(ident, ELFMAG, SELFMAG) != 0 || ident[EI_DATA] != ELFDATA2LSB ||
        (ident[EI_CLASS] != ELFCLASS32 && ident[EI_CLASS] != ELFCLASS64))
        return false;
    memcpy(header->e_ident, ident, EI_NIDENT);
    size_t word = word_size(header);
    header->e_type = (uint16_t)read_uint(&reader, 2);
    header->e_machine = (uint16_t)read_uint(&reader, 2);
    header->e_version = (uint32_t)read_uint(&reader, 4);
    header->e_entry = read_uint(&reader, word);
    header->e_phoff = read_uint(&reader, word);
    header->e_shoff = read_uint(&reader, word);
    header->e_flags = (uint32_t)read_uint(&reader, 4);
    uint16_t *rest[] = {&header->e_ehsize,    &header->e_phentsize, &header->e_phnum,
                        &header->e_shentsize, &header->e_shnum,     &header->e_shstrndx};
    for (size_t i = 0; i < COUNT_OF(rest); i++)
        *rest[i] = (uint16_t)read_uint(&reader, 2);
    size_t segment_size = word == 8 ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
    return !reader.failed && (!header->e_phnum || header->e_phentsize == segment_size);
}

bool is_elf_core(const uint8_t *bytes, size_t size)
{
    if (size < EI_NIDENT + 2 || memcmp(bytes, ELFMAG, SELFMAG) != 0)
        return false;
    const uint8_t *type = bytes + EI_NIDENT;
    return (type[0] == ET_CORE && !type[1]) || (!type[0] && type[1] == ET_CORE);
}

bool elf_parse_segment(const Elf64_Ehdr *header, Reader *table, Elf64_Phdr *segment)
{
    size_t word = word_size(header);
    segment->p_type = (uint32_t)read_uint(table, 4);
    if (word == 8)
        segment->p_flags = (uint32_t)read_uint(table, 4);
    segment->p_offset = read_uint(table, word);
    segment->p_vaddr = read_uint(table, word);
    segment->p_paddr = read_uint(table, word);
    segment->p_filesz = read_uint(table, word);
    segment->p_memsz = read_uint(table, word);
    if (word == 4)
        segment->p_flags = (uint32_t)read_uint(table, 4);
    segment->p_align = read_uint(table, word);
    return !table->failed;
}

static void skip_padding(Reader *notes, uint64_t alignment)
{
    read_bytes(notes, min_u64(-notes->position % alignment, reader_left(notes)));
}

bool elf_next_note(Reader *notes, uint64_t alignment, ElfNote *note)
{
    alignment = alignment == 8 ? 8 : 4;
    uint64_t owner_size = read_uint(notes, 4), size = read_uint(notes, 4);
    note->type = (uint32_t)read_uint(notes, 4);
    const uint8_t *owner = read_bytes(notes, owner_size);
    note->owner = owner && memchr(owner, 0, owner_size) ? (const char *)owner : "";
    skip_padding(notes, alignment);
    note->content = reader_over(read_bytes(notes, size), size);
    skip_padding(notes, alignment);
    return !notes->failed;
}

bool build_id_set(BuildId *id, const void *bytes, size_t size)
{
    if (!size || size > BUILD_ID_MAX)
        return false;
    id->size = (uint8_t)size;
    memcpy(id->bytes, bytes, size);
    return true;
}

bool build_id_from_note(const ElfNote *note, BuildId *id)
{
    return note->type == NT_GNU_BUILD_ID && same_text(note->owner, "GNU") &&
           build_id_set(id, note->content.bytes, note->content.size);
}

bool build_id_from_go_note(const ElfNote *note, BuildId *id)
{
    enum { NT_GO_BUILD_ID = 4, PART = 20, SIZE = 20 };
    const Reader *text = &note->content;
    /* The go command joins hashes with slashes. Bazel gives all programs the ID "redacted". */
    if (note->type != NT_GO_BUILD_ID || !same_text(note->owner, "Go") ||
        text->size <= 2 * (size_t)PART || text->bytes[PART] != '/')
        return false;
    SHA2_CTX context;
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA256Init(&context);
    SHA256Update(&context, text->bytes, text->size);
    SHA256Final(digest, &context);
    return build_id_set(id, digest, SIZE);
}

bool build_id_of_elf(Elf *elf, BuildId *id)
{
    const void *bytes;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
    if (size > 0)
        return build_id_set(id, bytes, (size_t)size);
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        bool is_note = gelf_getshdr(section, &header) && header.sh_type == SHT_NOTE;
        const Elf_Data *data = is_note ? elf_rawdata(section, NULL) : NULL;
        Reader notes = data ? reader_over(data->d_buf, data->d_size) : (Reader){0};
        for (ElfNote note; elf_next_note(&notes, 4, &note);) {
            if (build_id_from_go_note(&note, id))
                return true;
        }
    }
    return false;
}

bool build_id_parse(const char *hex, BuildId *id)
{
    size_t length = strlen(hex);
    if (!length || length % 2 || length / 2 > BUILD_ID_MAX)
        return false;
    id->size = (uint8_t)(length / 2);
    for (size_t i = 0; i < length; i += 2) {
        const char pair[] = {hex[i], hex[i + 1], '\0'};
        if (!isxdigit((unsigned char)pair[0]) || !isxdigit((unsigned char)pair[1]))
            return false;
        id->bytes[i / 2] = (uint8_t)strtoul(pair, NULL, 16);
    }
    return true;
}

bool build_id_equal(const BuildId *a, const BuildId *b)
{
    return a->size == b->size && memcmp(a->bytes, b->bytes, a->size) == 0;
}

const char *build_id_hex(const BuildId *id, char hex[BUILD_ID_HEX_SIZE])
{
    to_hex(id->bytes, id->size, hex);
    return hex;
}

static bool find_in_first_block(const uint8_t *block, size_t size, BuildId *id)
{
    Elf64_Ehdr header;
    if (!elf_parse_header(block, size, &header))
        return false;
    Reader table = reader_over(block, size);
    reader_seek(&table, header.e_phoff);
    Elf64_Phdr segment;
    for (size_t i = 0; i < header.e_phnum && elf_parse_segment(&header, &table, &segment); i++) {
        if (segment.p_type != PT_NOTE || segment.p_offset >= size)
            continue;
        Reader notes = reader_over(block + segment.p_offset,
                                   min_u64(segment.p_filesz, size - segment.p_offset));
        for (ElfNote note; elf_next_note(&notes, segment.p_align, &note);) {
            if (build_id_from_note(&note, id))
                return true;
        }
    }
    return false;
}

typedef struct {
    int fd;
    BuildId *id;
} IdSearch;

/* For notes further in, files without segments, and the other byte order. */
static void find_with_libelf(void *context)
{
    const IdSearch *search = context;
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(search->fd, ELF_C_READ, NULL);
    GElf_Ehdr header;
    if (gelf_getehdr(elf, &header) && header.e_type != ET_CORE)
        build_id_of_elf(elf, search->id);
    elf_end(elf);
}

bool build_id_read(int fd, BuildId *id)
{
    uint8_t block[FIRST_BLOCK];
    size_t size = read_at(fd, 0, block, sizeof block);
    id->size = 0;
    if (size < EI_NIDENT || memcmp(block, ELFMAG, SELFMAG) != 0)
        return false;
    if (!find_in_first_block(block, size, id))
        attempt_guard(find_with_libelf, &(IdSearch){fd, id},
                      path_of_descriptor(fd, (char[PATH_MAX]){0}));
    return true;
}
