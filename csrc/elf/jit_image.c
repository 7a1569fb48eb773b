#include "elf/jit_image.h"

#include "arch/generated_code.h"
#include "base/text.h"

/* libelf cannot open an image before all of it has been read, and it applies no relocations. */
typedef struct {
    Dump *dump;
    Range place;
    size_t word;
    Elf64_Ehdr header;
    VEC(Elf64_Shdr) sections;
    uint8_t *bytes;    /* zeros, but for the parts that were copied */
    uint64_t uncopied; /* so that overlapping sections cannot multiply the work */
} Image;

static void free_image(Image *image)
{
    VEC_FREE(&image->sections);
    free(image->bytes);
}

static bool is_inside(const Image *image, uint64_t offset, uint64_t size)
{
    uint64_t total = image->place.end - image->place.start;
    return offset <= total && size <= total - offset;
}

static size_t section_header_size(const Image *image)
{
    return image->word == 8 ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
}

static bool peek_section(Image *image, uint64_t address)
{
    uint8_t bytes[sizeof(Elf64_Shdr)];
    Reader fields =
        reader_over(bytes, dump_peek(image->dump, address, bytes, section_header_size(image)));
    Elf64_Shdr section = {.sh_name = (uint32_t)read_uint(&fields, 4)};
    section.sh_type = (uint32_t)read_uint(&fields, 4);
    section.sh_flags = read_uint(&fields, image->word);
    section.sh_addr = read_uint(&fields, image->word);
    section.sh_offset = read_uint(&fields, image->word);
    section.sh_size = read_uint(&fields, image->word);
    section.sh_link = (uint32_t)read_uint(&fields, 4);
    section.sh_info = (uint32_t)read_uint(&fields, 4);
    return !fields.failed && VEC_PUSH(&image->sections, section);
}

static bool peek_headers(Image *image)
{
    uint8_t start[sizeof(Elf64_Ehdr)];
    Elf64_Ehdr *header = &image->header;
    size_t size = dump_peek(image->dump, image->place.start, start, sizeof start);
    size_t entry = section_header_size(image);
    if (!elf_parse_header(start, size, header) || header->e_ident[EI_DATA] != ELFDATA2LSB ||
        header->e_ident[EI_CLASS] != (image->word == 8 ? ELFCLASS64 : ELFCLASS32) ||
        header->e_shentsize != entry || header->e_shstrndx >= header->e_shnum ||
        !is_inside(image, header->e_shoff, header->e_shnum * entry))
        return false;
    for (size_t i = 0; i < header->e_shnum; i++) {
        if (!peek_section(image, image->place.start + header->e_shoff + i * entry))
            return false;
    }
    return true;
}

size_t jit_image_list_code(Dump *dump, Range place, Ranges *code)
{
    CLEANUP(free_image) Image image = {dump, place, dump->arch->word};
    if (!peek_headers(&image))
        return image.sections.count;
    VEC_EACH (section, &image.sections) {
        uint64_t end = section->sh_addr + section->sh_size;
        if ((section->sh_flags & SHF_EXECINSTR) && section->sh_addr && end > section->sh_addr)
            VEC_ADD(code, (Range){section->sh_addr, end});
    }
    return image.sections.count;
}

static bool copy_from(Image *image, uint64_t address, uint64_t offset, uint64_t size)
{
    if (!is_inside(image, offset, size) || size > image->uncopied)
        return false;
    image->uncopied -= size;
    return dump_read_all(image->dump, address, image->bytes + offset, size);
}

static bool copy_part(Image *image, uint64_t offset, uint64_t size)
{
    return copy_from(image, image->place.start + offset, offset, size);
}

static Reader content_of(const Image *image, const Elf64_Shdr *section)
{
    return section->sh_type != SHT_NOBITS && is_inside(image, section->sh_offset, section->sh_size)
               ? reader_over(image->bytes + section->sh_offset, section->sh_size)
               : (Reader){0};
}

static const char *name_of(const Image *image, const Elf64_Shdr *section)
{
    Reader names = content_of(image, &image->sections.items[image->header.e_shstrndx]);
    reader_seek(&names, section->sh_name);
    return read_string(&names) ?: "";
}

static Elf64_Shdr *section_at(const Image *image, uint64_t index)
{
    return index && index < image->sections.count ? &image->sections.items[index] : NULL;
}

static bool is_dwarf(const Image *image, const Elf64_Shdr *section)
{
    return section && starts_with(name_of(image, section), ".debug_");
}

/* The section that it applies to, or NULL if it holds no relocations to be applied. */
static Elf64_Shdr *target_of(const Image *image, const Elf64_Shdr *section)
{
    bool relocates = section->sh_type == SHT_RELA || section->sh_type == SHT_REL;
    return relocates && image->header.e_type == ET_REL ? section_at(image, section->sh_info) : NULL;
}

static bool copy_section(Image *image, Elf64_Shdr *section, bool is_unrelocated)
{
    bool is_unwind_table = same_text(name_of(image, section), ".eh_frame");
    if (section->sh_type == SHT_NOBITS || (section->sh_flags & SHF_COMPRESSED))
        return false;
    if (is_unwind_table)
        section->sh_type = SHT_PROGBITS;
    /* The compiler has relocated the copy that it loaded, for the sake of exceptions. */
    if (is_unwind_table && is_unrelocated)
        return copy_from(image, section->sh_addr, section->sh_offset, section->sh_size);
    return (is_unwind_table || section->sh_type == SHT_SYMTAB || section->sh_type == SHT_DYNSYM ||
            section->sh_type == SHT_STRTAB || is_dwarf(image, section) ||
            is_dwarf(image, target_of(image, section))) &&
           copy_part(image, section->sh_offset, section->sh_size);
}

/* Sections that are not copied become SHT_NOBITS. */
static void copy_sections(Image *image)
{
    bool is_unrelocated = false;
    VEC_EACH (section, &image->sections) {
        const Elf64_Shdr *target = target_of(image, section);
        is_unrelocated |= target && same_text(name_of(image, target), ".eh_frame");
    }
    for (size_t i = 1; i < image->sections.count; i++) {
        Elf64_Shdr *section = &image->sections.items[i];
        bool is_needed = is_dwarf(image, target_of(image, section));
        if (i == image->header.e_shstrndx || copy_section(image, section, is_unrelocated))
            continue;
        section->sh_type = SHT_NOBITS;
        if (is_needed) /* DWARF without its relocations would give wrong names */
            section_at(image, section->sh_info)->sh_flags |= SHF_EXCLUDE;
    }
}

static size_t symbol_size(const Image *image)
{
    return image->word == 8 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

/* In an object, a symbol's value counts from its section. Both classes have it in the second word.
 */
static void place_symbols(Image *image, const Elf64_Shdr *table)
{
    size_t index_at =
        image->word == 8 ? offsetof(Elf64_Sym, st_shndx) : offsetof(Elf32_Sym, st_shndx);
    Reader symbols = content_of(image, table);
    for (size_t at = 0; at + symbol_size(image) <= symbols.size; at += symbol_size(image)) {
        const Elf64_Shdr *home = section_at(image, read_uint_at(&symbols, at + index_at, 2));
        uint64_t value = read_uint_at(&symbols, at + image->word, image->word);
        value += home && (home->sh_flags & SHF_ALLOC) ? home->sh_addr : 0;
        memcpy(image->bytes + table->sh_offset + at + image->word, &value, image->word);
    }
}

/* False if one of them cannot be applied. */
static bool relocate(Image *image, const Elf64_Shdr *table, const Elf64_Shdr *target)
{
    size_t word = image->word;
    unsigned type_bits = word == 8 ? 32 : 8;
    const Elf64_Shdr *symbol_table = section_at(image, table->sh_link);
    Reader symbols = symbol_table ? content_of(image, symbol_table) : (Reader){0};
    Reader content = content_of(image, target);
    for (Reader entries = content_of(image, table); reader_left(&entries);) {
        uint64_t offset = read_uint(&entries, word), info = read_uint(&entries, word);
        unsigned size =
            absolute_relocation_size(image->dump->arch, info & (((uint64_t)1 << type_bits) - 1));
        uint64_t value = read_uint_at(&content, offset, size);
        if (table->sh_type == SHT_RELA)
            value = read_uint(&entries, word);
        value += read_uint_at(&symbols, (info >> type_bits) * symbol_size(image) + word, word);
        if (!size || entries.failed || content.failed || symbols.failed)
            return false;
        memcpy(image->bytes + target->sh_offset + offset, &value, size);
    }
    return true;
}

/* False if the DWARF cannot be trusted afterwards. */
static bool link_image(Image *image)
{
    bool is_sound = true;
    VEC_EACH (section, &image->sections) {
        if (section->sh_type == SHT_SYMTAB && image->header.e_type == ET_REL)
            place_symbols(image, section);
    }
    VEC_EACH (section, &image->sections) {
        const Elf64_Shdr *target = target_of(image, section);
        is_sound &= !is_dwarf(image, section) || !(section->sh_flags & SHF_EXCLUDE);
        is_sound &= !target || relocate(image, section, target);
    }
    return is_sound;
}

static void write_headers(Image *image, bool with_dwarf)
{
    static const uint16_t type = ET_EXEC, no_segments = 0;
    size_t count_at =
        image->word == 8 ? offsetof(Elf64_Ehdr, e_phnum) : offsetof(Elf32_Ehdr, e_phnum);
    memcpy(image->bytes + offsetof(Elf64_Ehdr, e_type), &type, sizeof type);
    memcpy(image->bytes + count_at, &no_segments, sizeof no_segments);
    for (size_t i = 0; i < image->sections.count; i++) {
        const Elf64_Shdr *section = &image->sections.items[i];
        uint32_t kind = with_dwarf || !is_dwarf(image, section) ? section->sh_type : SHT_NOBITS;
        memcpy(image->bytes + image->header.e_shoff + i * section_header_size(image) +
                   offsetof(Elf64_Shdr, sh_type),
               &kind, sizeof kind);
    }
}

ElfFile *jit_image_open(Dump *dump, Range place)
{
    uint64_t size = place.end - place.start;
    CLEANUP(free_image) Image image = {dump, place, dump->arch->word, .uncopied = size};
    if (!peek_headers(&image) || !(image.bytes = allocated(calloc(size, 1))))
        return NULL;
    const Elf64_Shdr *names = &image.sections.items[image.header.e_shstrndx];
    if (!copy_part(&image, 0, image.word == 8 ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr)) ||
        !copy_part(&image, image.header.e_shoff,
                   image.sections.count * section_header_size(&image)) ||
        !copy_part(&image, names->sh_offset, names->sh_size))
        return NULL;
    copy_sections(&image);
    write_headers(&image, link_image(&image));
    ElfFile *file = elf_file_from_memory(image.bytes, size);
    if (file)
        file->origin = "the dump";
    return file;
}
