#include "arch/arch.h"

#include <elf.h>

#include "base/cleanup.h"

/* rax rdx rcx rbx rsi rdi rbp rsp r8-r15 */
static const uint8_t X86_64_PRSTATUS[] = {10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0};
static const uint8_t X86_64_SIGCONTEXT[] = {13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7};
/* eax ecx edx ebx esp ebp esi edi */
static const uint8_t I386_PRSTATUS[] = {6, 1, 2, 0, 15, 5, 3, 4};
static const uint8_t I386_SIGCONTEXT[] = {11, 10, 9, 8, 7, 6, 5, 4};

static const Arch ARCHES[] = {
    {
        .name = "x86_64",
        .machine = EM_X86_64,
        .word = 8,
        .register_count = 16,
        .sp = 7,
        .fp = 6,
        .link = -1,
        .callee_saved = 1 << 3 | 1 << 6 | 0xf << 12,
        .code_mask = UINT64_MAX,
        .prstatus = {16, X86_64_PRSTATUS},
        .sigcontext = {16, X86_64_SIGCONTEXT},
        .syscall_arguments = {5, 4, 1, 10},
        .futex_syscalls = {202, 202},
    },
    {
        .name = "i386",
        .machine = EM_386,
        .word = 4,
        .register_count = 8,
        .sp = 4,
        .fp = 5,
        .link = -1,
        .callee_saved = 1 << 3 | 7 << 5,
        .code_mask = UINT32_MAX,
        .prstatus = {12, I386_PRSTATUS},
        .sigcontext = {14, I386_SIGCONTEXT},
        .syscall_arguments = {3, 1, 2, 6},
        .futex_syscalls = {240, 422},
    },
    {
        .name = "aarch64",
        .machine = EM_AARCH64,
        .word = 8,
        .register_count = 32,
        .sp = 31,
        .fp = 29,
        .link = 30,
        .callee_saved = 0x7ffU << 19,
        .code_mask = ((uint64_t)1 << 48) - 1,
        .prstatus = {32, NULL},
        .sigcontext = {32, NULL},
        .syscall_arguments = {0, 1, 2, 3},
        .futex_syscalls = {98, 98},
    },
};

const Arch *arch_for(uint16_t machine, unsigned word)
{
    for (size_t i = 0; i < COUNT_OF(ARCHES); i++) {
        if (ARCHES[i].machine == machine && ARCHES[i].word == word)
            return &ARCHES[i];
    }
    return NULL;
}

bool read_registers(const Arch *arch, const RegisterLayout *layout, Reader words,
                    Registers *registers)
{
    *registers = (Registers){.pc = read_uint_at(&words, layout->pc * arch->word, arch->word)};
    for (unsigned i = 0; i < arch->register_count; i++) {
        unsigned slot = layout->slots ? layout->slots[i] : i;
        register_set(registers, i, read_uint_at(&words, slot * arch->word, arch->word));
    }
    return !words.failed;
}
