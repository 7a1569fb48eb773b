#include "elf/section_file.h"

#include <errno.h>
#include <gelf.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "io/files.h"

typedef struct {
    int fd;
    Elf *like;
    const NamedSection *sections;
    size_t count;
    Elf *out;
    Text names;
    const char *fault; /* NULL once it is written */
} Writing;

static bool add_section(Writing *writing, NamedSection named, uint32_t type)
{
    GElf_Shdr header = {.sh_name = (uint32_t)writing->names.size, .sh_type = type};
    text_append(&writing->names, named.name, strlen(named.name) + 1);
    Elf_Scn *section = elf_newscn(writing->out);
    Elf_Data *data = elf_newdata(section);
    if (!data)
        return false;
    data->d_buf = type == SHT_STRTAB ? writing->names.bytes : (void *)named.content.bytes;
    data->d_size = type == SHT_STRTAB ? writing->names.size : named.content.size;
    data->d_type = type == SHT_NOTE ? ELF_T_NHDR : ELF_T_BYTE;
    data->d_align = type == SHT_NOTE ? 4 : 1;
    return !writing->names.failed && gelf_update_shdr(section, &header);
}

static void write_with_libelf(void *context)
{
    Writing *writing = context;
    Elf *out = writing->out = elf_begin(writing->fd, ELF_C_WRITE, NULL);
    GElf_Ehdr model = {0};
    bool added = gelf_getehdr(writing->like, &model) && writing->count + 1 < SHN_LORESERVE &&
                 gelf_newehdr(out, gelf_getclass(writing->like));
    text_append(&writing->names, "", 1);
    for (size_t i = 0; added && i < writing->count; i++) {
        bool is_note = starts_with(writing->sections[i].name, ".note");
        added = add_section(writing, writing->sections[i], is_note ? SHT_NOTE : SHT_PROGBITS);
    }
    GElf_Ehdr header = {.e_type = ET_REL,
                        .e_machine = model.e_machine,
                        .e_version = EV_CURRENT,
                        .e_flags = model.e_flags,
                        .e_shstrndx = (uint16_t)(writing->count + 1)};
    memcpy(header.e_ident, model.e_ident, EI_NIDENT);
    bool written = added && add_section(writing, (NamedSection){".shstrtab"}, SHT_STRTAB) &&
                   gelf_update_ehdr(out, &header) && elf_update(out, ELF_C_WRITE) >= 0;
    writing->fault = written ? NULL : errno ? strerror(errno) : elf_errmsg(-1);
}

const char *write_sections(int fd, const char *path, Elf *like, const NamedSection *sections,
                           size_t count)
{
    Writing writing = {fd, like, sections, count, .fault = strerror(ENOMEM)};
    attempt_guard(write_with_libelf, &writing, path);
    elf_end(writing.out);
    free(writing.names.bytes);
    return writing.fault;
}

int file_of_sections(Elf *like, const NamedSection *sections, size_t count)
{
    AUTO_CLOSE int fd = open_in_memory("gdbext-sections");
    const char *fault =
        fd < 0 ? NULL : write_sections(fd, "a file in memory", like, sections, count);
    if (fault)
        attempt_fail(ERROR_SYSTEM, "cannot write a file in memory: %s; try again", fault);
    return fault ? -1 : take_descriptor(&fd);
}
