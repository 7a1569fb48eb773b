#include "store/loaded_bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <stddef.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/vec.h"
#include "io/files.h"

typedef struct {
    int fd;
    Elf *elf;
    GElf_Ehdr header;
    const char *bytes;
    size_t size;
} Image;

static void close_image(Image *image)
{
    elf_end(image->elf);
    close_descriptor_at(&image->fd);
}

static bool open_image(Image *image, const char *path, int flags, Error *error)
{
    image->fd = open(path, flags | O_CLOEXEC);
    if (image->fd < 0)
        return FAIL(error, ERROR_SYSTEM, "cannot open %s: %s", path, strerror(errno));
    elf_version(EV_CURRENT);
    image->elf = elf_begin(image->fd, ELF_C_READ_MMAP, NULL);
    image->bytes = elf_rawfile(image->elf, &image->size);
    return (image->bytes && gelf_getehdr(image->elf, &image->header)) ||
           FAIL(error, ERROR_SYSTEM, "cannot read %s: %s", path, elf_errmsg(-1));
}

static bool is_within(uint64_t offset, uint64_t start, uint64_t size)
{
    return offset >= start && offset - start < size;
}

/* SHT_NULL if the byte is in no section. A header that cannot be read might cover it. */
static GElf_Shdr section_at(const Image *image, uint64_t offset)
{
    GElf_Shdr section;
    for (Elf_Scn *at = NULL; (at = elf_nextscn(image->elf, at));) {
        if (!gelf_getshdr(at, &section))
            return (GElf_Shdr){.sh_type = SHT_PROGBITS};
        if (section.sh_type != SHT_NOBITS && is_within(offset, section.sh_offset, section.sh_size))
            return section;
    }
    return (GElf_Shdr){.sh_type = SHT_NULL};
}

static bool is_in_section_table(const Image *image, uint64_t offset)
{
    const GElf_Ehdr *header = &image->header;
    return is_within(offset, header->e_shoff, (uint64_t)header->e_shnum * header->e_shentsize);
}

#define IS_IN_FIELD(offset, is_64, type, field)                                                    \
    ((is_64) ? is_within(offset, offsetof(Elf64_##type, field), sizeof((Elf64_##type){0}.field))   \
             : is_within(offset, offsetof(Elf32_##type, field), sizeof((Elf32_##type){0}.field)))

/* Stripping moves and renumbers the section headers, which no loader reads. Go's linker puts them
 * and their names inside a segment all the same. */
static bool refers_to_section_headers(const Image *image, uint64_t offset)
{
    bool is_64 = image->header.e_ident[EI_CLASS] == ELFCLASS64;
    GElf_Shdr section = section_at(image, offset), names;
    if (is_in_section_table(image, offset) ||
        (gelf_getshdr(elf_getscn(image->elf, image->header.e_shstrndx), &names) &&
         is_within(offset, names.sh_offset, names.sh_size)))
        return true;
    if (section.sh_type == SHT_DYNSYM) {
        uint64_t place = (offset - section.sh_offset) % gelf_fsize(image->elf, ELF_T_SYM, 1, 1);
        return IS_IN_FIELD(place, is_64, Sym, st_shndx);
    }
    return IS_IN_FIELD(offset, is_64, Ehdr, e_shoff) || IS_IN_FIELD(offset, is_64, Ehdr, e_shnum) ||
           IS_IN_FIELD(offset, is_64, Ehdr, e_shstrndx);
}

static bool is_between_sections(const Image *original, const Image *copy, uint64_t offset)
{
    return offset >= copy->header.e_ehsize && section_at(original, offset).sh_type == SHT_NULL &&
           section_at(copy, offset).sh_type == SHT_NULL && !is_in_section_table(copy, offset);
}

/* patchelf rounds a segment up to a whole word, and eu-strip starts the next section in there. */
static bool is_rounding(const Image *original, uint64_t offset, uint64_t segment_end)
{
    uint64_t word = (segment_end - 1) & ~(uint64_t)7;
    return offset > word && section_at(original, word).sh_type != SHT_NULL &&
           section_at(original, offset).sh_type == SHT_NULL;
}

static bool restore(const Image *original, const Image *copy, uint64_t start, uint64_t size,
                    Error *error)
{
    enum { BLOCK = 4096 };
    uint64_t common = min_u64(original->size, copy->size);
    if (size && (start > common || size > common - start))
        return FAIL(error, ERROR_DAMAGED, "the end of a segment would be lost");
    for (uint64_t end = start + size, count; start < end; start += count) {
        char block[BLOCK];
        count = min_u64(end - start, BLOCK);
        if (memcmp(original->bytes + start, copy->bytes + start, count) == 0)
            continue;
        memcpy(block, copy->bytes + start, count);
        for (uint64_t at = start; at < start + count; at++) {
            if (original->bytes[at] == copy->bytes[at] || refers_to_section_headers(original, at))
                continue;
            if (is_between_sections(original, copy, at))
                block[at - start] = original->bytes[at];
            else if (!is_rounding(original, at, end))
                return FAIL(error, ERROR_DAMAGED, "the loaded byte at %#" PRIx64 " would change",
                            at);
        }
        if (!write_at(copy->fd, start, block, count))
            return FAIL(error, ERROR_SYSTEM, "cannot write: %s", strerror(errno));
    }
    return true;
}

bool loaded_bytes_restore(const char *original_path, const char *copy_path, Error *error)
{
    CLEANUP(close_image) Image original = {.fd = -1}, copy = {.fd = -1};
    if (!open_image(&original, original_path, O_RDONLY, error) ||
        !open_image(&copy, copy_path, O_RDWR, error))
        return false;
    const GElf_Ehdr *header = &original.header;
    if (!restore(&original, &copy, 0, header->e_ehsize, error) ||
        !restore(&original, &copy, header->e_phoff, (uint64_t)header->e_phnum * header->e_phentsize,
                 error))
        return false;
    for (int i = 0; i < header->e_phnum; i++) {
        GElf_Phdr segment;
        if (!gelf_getphdr(original.elf, i, &segment))
            return FAIL(error, ERROR_SYSTEM, "cannot read %s: %s", original_path, elf_errmsg(-1));
        if (!restore(&original, &copy, segment.p_offset, segment.p_filesz, error))
            return false;
    }
    return true;
}
