#include "elf/section_file.h"

#include <elf.h>

#include "base/cleanup.h"
#include "io/files.h"

int file_of_sections(const NamedSection *sections, size_t count)
{
    struct {
        Elf64_Ehdr header;
        Elf64_Shdr sections[NAMED_SECTIONS_MAX + 2];
        char names[NAMED_SECTIONS_MAX * SECTION_NAME_SIZE];
    } head = {.header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
                                     EV_CURRENT},
                         .e_type = ET_REL,
                         .e_version = EV_CURRENT,
                         .e_shoff = sizeof(Elf64_Ehdr),
                         .e_ehsize = sizeof(Elf64_Ehdr),
                         .e_shentsize = sizeof(Elf64_Shdr),
                         .e_shnum = (Elf64_Half)(count + 2),
                         .e_shstrndx = 1}};
    head.sections[1] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                    .sh_size = sizeof head.names,
                                    .sh_offset = sizeof head - sizeof head.names};
    AUTO_CLOSE int fd = open_in_memory("gdbext-sections");
    bool written = fd >= 0;
    char *name = head.names + 1;
    uint64_t offset = sizeof head;
    for (size_t i = 0; i < count; offset += sections[i++].content.size) {
        const Reader *content = &sections[i].content;
        head.sections[i + 2] = (Elf64_Shdr){.sh_name = (uint32_t)(name - head.names),
                                            .sh_type = SHT_PROGBITS,
                                            .sh_offset = offset,
                                            .sh_size = content->size,
                                            .sh_addralign = 1};
        name = stpcpy(name, sections[i].name) + 1;
        written = written && write_at(fd, offset, content->bytes, content->size);
    }
    if (written && write_at(fd, 0, &head, sizeof head))
        return take_descriptor(&fd);
    attempt_fail_errno("write", "a file in memory");
    return -1;
}
