#include "elf/elf_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "arch/processors.h"
#include "base/text.h"
#include "io/codec.h"

enum { PAGE = 4096, MINI_DEBUG_INFO_MAX = 1 << 30 };

void elf_file_close(ElfFile *file)
{
    if (!file)
        return;
    elf_end(file->elf);
    if (file->mapping)
        munmap(file->mapping, file->stamp.size);
    VEC_EACH (buffer, &file->buffers)
        free(*buffer);
    VEC_FREE(&file->buffers);
    VEC_EACH (section, &file->sparse)
        sparse_section_destroy(*section);
    VEC_FREE(&file->sparse);
    pieces_close(file->pieces);
    VEC_FREE(&file->loads);
    free(file);
}

bool elf_file_own(ElfFile *file, void *buffer)
{
    if (buffer && VEC_PUSH(&file->buffers, buffer))
        return true;
    free(buffer);
    return false;
}

SparseSection *elf_file_add_sparse(ElfFile *file, size_t size)
{
    SparseSection *section =
        VEC_RESERVE(&file->sparse, file->sparse.count + 1) ? sparse_section_create(size) : NULL;
    if (section)
        VEC_ADD(&file->sparse, section);
    return section;
}

void elf_file_release_pages(const ElfFile *file, const void *bytes, size_t size)
{
    /* Only whole pages, since those at the ends may hold edited headers. */
    uintptr_t page = (uintptr_t)getpagesize(), start = (uintptr_t)bytes - (uintptr_t)file->mapping;
    uintptr_t first = (start + page - 1) / page * page, end = (start + size) / page * page;
    if (file->mapping && start < file->stamp.size && end <= file->stamp.size && first < end)
        madvise((char *)file->mapping + first, end - first, MADV_DONTNEED);
}

const Arch *elf_file_arch(const ElfFile *file)
{
    GElf_Ehdr header;
    return (gelf_getehdr(file->elf, &header) ? arch_of_elf(&header) : NULL) ?: &UNKNOWN_ARCH;
}

const char *elf_section_name(const ElfFile *file, Elf_Scn *section, GElf_Shdr *header)
{
    size_t names;
    bool readable = gelf_getshdr(section, header) && elf_getshdrstrndx(file->elf, &names) == 0;
    if (!readable)
        *header = (GElf_Shdr){0};
    return (readable ? elf_strptr(file->elf, names, header->sh_name) : NULL) ?: "";
}

bool is_blanked(Elf *elf, Elf_Scn *section, const GElf_Shdr *header, const char *name)
{
    return header->sh_name ? !*name : !header->sh_type && !elf_nextscn(elf, section);
}

Elf_Scn *elf_file_section(const ElfFile *file, const char *name)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        if (same_text(elf_section_name(file, section, &header), name) &&
            header.sh_type != SHT_NOBITS)
            return section;
    }
    return NULL;
}

bool elf_file_section_offset(const ElfFile *file, const char *name, uint64_t *offset)
{
    GElf_Shdr header;
    if (!file || !gelf_getshdr(elf_file_section(file, name), &header))
        return false;
    *offset = header.sh_addr - file->link_base;
    return true;
}

Elf_Data *elf_section_data(Elf_Scn *section)
{
    int before = errno;
    errno = 0;
    Elf_Data *data = elf_getdata(section, NULL);
    if (!data && errno == ENOMEM)
        return allocated(NULL);
    errno = before;
    return data;
}

Reader elf_file_content(const ElfFile *file, const char *name)
{
    Elf_Data *data = elf_section_data(elf_file_section(file, name));
    return data && data->d_buf ? reader_over(data->d_buf, data->d_size) : reader_over(NULL, 0);
}

SharedLink shared_link_in(const char *section, Reader content)
{
    /* In DWARF 5's form of the link, both files hold a checksum in place of a build ID. */
    bool is_supplement = same_text(section, ".debug_sup");
    bool in_shared_file = is_supplement && read_uint_at(&content, 2, 1);
    const char *path = read_string(&content);
    size_t size = is_supplement ? read_uint(&content, 1) : reader_left(&content);
    const uint8_t *id = read_bytes(&content, size);
    SharedLink link = {0};
    if (id && build_id_set(&link.id, id, size) && !in_shared_file)
        link.path = path;
    return link;
}

static SharedLink shared_link_of(const ElfFile *file)
{
    const char *section =
        elf_file_section(file, ".gnu_debugaltlink") ? ".gnu_debugaltlink" : ".debug_sup";
    return shared_link_in(section, elf_file_content(file, section));
}

const char *elf_file_shared_link(const ElfFile *file, BuildId *id)
{
    SharedLink link = shared_link_of(file);
    *id = link.id;
    return link.path;
}

static void read_own_id(ElfFile *file)
{
    if (build_id_of_elf(file->elf, &file->build_id))
        return;
    SharedLink link = shared_link_of(file);
    if (!link.path)
        file->build_id = link.id;
}

static bool survey(ElfFile *file)
{
    GElf_Ehdr header;
    file->bytes.bytes = (const uint8_t *)elf_rawfile(file->elf, &file->bytes.size);
    /* Section headers come last, so they show whether the file is whole. */
    if (!file->bytes.bytes || !gelf_getehdr(file->elf, &header) ||
        header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize > file->bytes.size)
        return false;
    read_own_id(file);
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && !VEC_PUSH(&file->loads, segment))
            return false;
    }
    if (file->loads.count)
        file->link_base = file->loads.items[0].p_vaddr / PAGE * PAGE;
    file->has_code = file->loads.count && !header.e_shnum;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        GElf_Shdr found;
        const char *name = elf_section_name(file, section, &found);
        if (file->path && header.e_shstrndx && is_blanked(file->elf, section, &found, name))
            return false;
        file->has_go |= strstr(name, ".go.") || strstr(name, ".gopclntab"); /* .go.buildinfo */
        if (found.sh_type == SHT_NOBITS || !found.sh_size)
            continue;
        file->has_code |= (found.sh_flags & SHF_EXECINSTR) && file->loads.count;
        file->has_symtab |= found.sh_type == SHT_SYMTAB;
        file->has_dwarf |= in_word_list(".debug_info .zdebug_info", name);
    }
    return true;
}

typedef struct {
    ElfFile *file;
    char *bytes;
    size_t size;
    bool is_whole;
} Opening;

static void open_with_libelf(void *context)
{
    Opening *opening = context;
    elf_version(EV_CURRENT);
    Elf *elf = opening->file->elf = elf_memory(opening->bytes, opening->size);
    opening->is_whole = elf_kind(elf) == ELF_K_ELF && survey(opening->file);
}

ElfFile *elf_file_open(const char *path)
{
    struct stat status;
    AUTO_CLOSE int fd = open_regular(AT_FDCWD, path, &status);
    CLEANUP(close_elf_file_at) ElfFile *file = fd >= 0 ? allocated(calloc(1, sizeof *file)) : NULL;
    if (!file)
        return NULL;
    char *copy = allocated(strdup(path));
    if (!elf_file_own(file, copy))
        return NULL;
    file->origin = file->path = copy;
    file->modified = status.st_mtim;
    file->stamp = stamp_of(&status);
    errno = ENOEXEC;
    if (!status.st_size)
        return NULL;
    /* Private and writable, because section headers are edited before libdw sees them. libelf would
     * map it too, but reports a failure of its own fstat as a lack of memory. */
    void *mapping = mmap(NULL, file->stamp.size, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
    if (mapping == MAP_FAILED) {
        attempt_fail_errno("map", path);
        return NULL;
    }
    Opening opening = {file, file->mapping = mapping, file->stamp.size};
    attempt_guard(open_with_libelf, &opening, path);
    errno = ENOEXEC;
    return opening.is_whole ? TAKE(file) : NULL;
}

ElfFile *elf_file_reopen(const char *path, Error *error)
{
    ElfFile *file = elf_file_open(path);
    if (!file)
        (void)FAIL(error, ERROR_SYSTEM, "cannot read %s: %s; run again", path, strerror(errno));
    return file;
}

bool is_elf_wreck(int fd)
{
    uint8_t start[sizeof(Elf64_Ehdr)];
    size_t size = read_at(fd, 0, start, sizeof start);
    return all_zero(start, size) || memcmp(start, ELFMAG, min_u64(size, SELFMAG)) == 0;
}

ElfFile *elf_file_from_memory(const void *bytes, size_t size)
{
    CLEANUP(close_elf_file_at) ElfFile *file = allocated(calloc(1, sizeof *file));
    char *copy = file && size ? allocated(malloc(size)) : NULL;
    if (!copy || !elf_file_own(file, copy))
        return NULL;
    Opening opening = {file, memcpy(copy, bytes, size), size};
    attempt_guard(open_with_libelf, &opening, NULL);
    return opening.is_whole ? TAKE(file) : NULL;
}

size_t elf_file_read(const ElfFile *file, uint64_t offset, void *buffer, size_t size)
{
    VEC_EACH (load, &file->loads) {
        uint64_t skip = file->link_base + offset - load->p_vaddr;
        if (skip >= load->p_filesz || (load->p_flags & PF_W))
            continue;
        Reader reader = file->bytes;
        reader_seek(&reader, load->p_offset + skip);
        size = min_u64(min_u64(size, load->p_filesz - skip), reader_left(&reader));
        const uint8_t *bytes = read_bytes(&reader, size);
        if (bytes)
            memcpy(buffer, bytes, size);
        return bytes ? size : 0;
    }
    return 0;
}

ElfFile *elf_file_mini_debug_info(ElfFile *file)
{
    Reader packed = elf_file_content(file, ".gnu_debugdata");
    const Codec *codec = codec_for(packed.bytes, packed.size);
    void *decoder = codec ? codec->create() : NULL;
    if (!decoder)
        return NULL;
    AUTO_FREE Text image = {0};
    uint8_t piece[1 << 15];
    Flow flow = {packed.bytes, packed.size};
    const char *fault = NULL;
    while (!fault && !flow.at_frame_end && !flow.out_size && image.size < MINI_DEBUG_INFO_MAX &&
           !image.failed) {
        flow.out = piece;
        flow.out_size = sizeof piece;
        fault = codec->step(decoder, &flow);
        text_append(&image, piece, sizeof piece - flow.out_size);
    }
    codec->destroy(decoder);
    if (fault == CODEC_LACKS_MEMORY)
        return allocated(NULL);
    if (!flow.at_frame_end)
        elf_file_note_damage(file, "its .gnu_debugdata cannot be unpacked");
    return flow.at_frame_end && !image.failed ? elf_file_from_memory(image.bytes, image.size)
                                              : NULL;
}
