/* Preloaded, it moves the code of the program and libstock to other memory, as huge-page libraries
 * do. REMAP says what: "code", or with the "header"; and with "file", the copy is in a deleted
 * file, as one on hugetlbfs is. */
#define _GNU_SOURCE
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int remap(struct dl_phdr_info *module, size_t unused, void *how)
{
    uintptr_t start = UINTPTR_MAX, end = 0;
    if (*module->dlpi_name && !strstr(module->dlpi_name, "libstock"))
        return 0;
    for (const ElfW(Phdr) *segment = module->dlpi_phdr;
         segment < module->dlpi_phdr + module->dlpi_phnum && !end; segment++) {
        uintptr_t address = module->dlpi_addr + segment->p_vaddr;
        if (segment->p_type != PT_LOAD)
            continue;
        if (start == UINTPTR_MAX && (segment->p_flags & PF_X || strstr(how, "header")))
            start = address & -4096;
        if (segment->p_flags & PF_X)
            end = (address + segment->p_memsz + 4095) & -4096;
    }
    int fd = strstr(how, "file") ? memfd_create("huge", 0) : -1;
    if (fd >= 0 && ftruncate(fd, end - start) != 0)
        _exit(1);
    void *copy = mmap(NULL, end - start, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    memcpy(copy, (void *)start, end - start);
    if (mprotect(copy, end - start, PROT_READ | PROT_EXEC) != 0 ||
        mremap(copy, end - start, end - start, MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED)
        _exit(1);
    return 0;
}

__attribute__((constructor)) static void remap_all(void)
{
    dl_iterate_phdr(remap, getenv("REMAP"));
}
