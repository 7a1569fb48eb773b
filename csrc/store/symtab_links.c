#include "store/symtab_links.h"

#include <fcntl.h>
#include <gelf.h>

#include "base/cleanup.h"

bool symtab_links_clear(const char *path, Error *error)
{
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC);
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_RDWR, NULL);
    elf_flagelf(elf, ELF_C_SET, ELF_F_LAYOUT);
    GElf_Shdr section, linked;
    for (Elf_Scn *at = NULL; (at = elf_nextscn(elf, at)) && gelf_getshdr(at, &section);) {
        if ((section.sh_type != SHT_REL && section.sh_type != SHT_RELA) ||
            !gelf_getshdr(elf_getscn(elf, section.sh_link), &linked) ||
            linked.sh_type != SHT_SYMTAB)
            continue;
        section.sh_link = 0;
        /* Sections from --emit-relocs are useless without the table, so let eu-strip remove them
         * too. */
        if (!(section.sh_flags & SHF_ALLOC))
            section.sh_flags = section.sh_info = 0;
        gelf_update_shdr(at, &section);
    }
    bool written = elf && elf_update(elf, ELF_C_WRITE) >= 0;
    elf_end(elf);
    return written || FAIL(error, ERROR_SYSTEM, "cannot update %s: %s; check the free space", path,
                           elf_errmsg(-1));
}
