#include "dump/core_registers.h"

enum { X86_64_ORIG_RAX = 15, X86_64_CS = 17, X86_64_FS_BASE = 21, I386_ORIG_EAX = 11 };
enum { USER_CODE_SEGMENT = 0x33 };

size_t core_registers_size(const Arch *arch)
{
    return (size_t)arch->word * (arch->machine == EM_X86_64 ? 27
                                 : arch->machine == EM_386  ? 17
                                                            : 34);
}

static void put(const Arch *arch, uint8_t *block, size_t slot, uint64_t value)
{
    memcpy(block + slot * arch->word, &value, arch->word);
}

void core_registers_write(const Arch *arch, const Thread *thread, uint8_t *block)
{
    if (thread->core_registers) {
        memcpy(block, thread->core_registers, core_registers_size(arch));
        return;
    }
    const RegisterLayout *layout = &arch->prstatus;
    put(arch, block, layout->pc, thread->registers.pc);
    for (unsigned i = 0; i < arch->register_count; i++)
        put(arch, block, layout->slots ? layout->slots[i] : i, thread->registers.value[i]);
    if (arch->machine == EM_X86_64) {
        put(arch, block, X86_64_ORIG_RAX, (uint64_t)thread->syscall);
        put(arch, block, X86_64_CS, USER_CODE_SEGMENT);
        put(arch, block, X86_64_FS_BASE, thread->thread_pointer);
    } else if (arch->machine == EM_386) {
        put(arch, block, I386_ORIG_EAX, (uint64_t)thread->syscall);
    }
}
