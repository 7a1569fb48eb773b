#include "arch/processors.h"

#include "base/cleanup.h"
#include "base/text.h"

extern const Arch ARCH_X86_64, ARCH_AARCH64, ARCH_I386, ARCH_ARM, ARCH_RISCV64, ARCH_PPC64LE;
const Arch *const ARCHES[] = {&ARCH_X86_64,  &ARCH_AARCH64, &ARCH_I386, &ARCH_ARM,
                              &ARCH_RISCV64, &ARCH_PPC64LE, NULL};

const Arch UNKNOWN_ARCH = {
    .name = "unknown",
    .word = 8,
    .code_mask = UINT64_MAX,
    .register_count = 2,
    .sp = 1,
    .syscall = {.return_address = -1},
    .canonical_bits = 64, /* no address is ruled out, but a logged 0 may stand for any other */
};

const Arch *arch_for(uint16_t machine, unsigned word)
{
    const Arch *const *each = ARCHES;
    while (*each && ((*each)->machine != machine || (*each)->word != word))
        each++;
    return *each;
}

const Arch *arch_of_elf(const Elf64_Ehdr *header)
{
    return arch_for(header->e_machine, header->e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4);
}

const Arch *arch_of_minidump(uint64_t processor)
{
    const Arch *const *each = ARCHES;
    while (*each &&
           (!(*each)->minidump.registers.pc || ((*each)->minidump.processors[0] != processor &&
                                                (*each)->minidump.processors[1] != processor)))
        each++;
    return *each;
}

const Arch *arch_named(const char *name)
{
    const Arch *const *each = ARCHES;
    while (*each && !same_text((*each)->name, name))
        each++;
    return *each;
}

const Arch *arch_mentioned(const char *text)
{
    static const char *const names[][2] = {
        {"x86-64", "x86_64"},   {"x86_64", "x86_64"},   {"amd64", "x86_64"},  {"x86", "i386"},
        {"80386", "i386"},      {"aarch64", "aarch64"}, {"arm64", "aarch64"}, {"arm", "arm"},
        {"riscv64", "riscv64"}, {"ppc64le", "ppc64le"}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcasestr(text, names[i][0]))
            return arch_named(names[i][1]);
    }
    return NULL;
}
