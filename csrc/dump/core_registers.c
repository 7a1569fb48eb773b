#include "dump/core_registers.h"

size_t core_registers_size(const Arch *arch)
{
    return (size_t)arch->word * arch->core.slot_count;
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
    const RegisterLayout *layout = &arch->core.registers;
    put(arch, block, layout->pc, thread->registers.pc);
    for (unsigned i = 0; i < arch->register_count; i++)
        put(arch, block, register_slot(layout, i), thread->registers.value[i]);
    if (arch->core.syscall_slot)
        put(arch, block, arch->core.syscall_slot, (uint64_t)thread->syscall);
    if (arch->core.mode_slot)
        put(arch, block, arch->core.mode_slot, arch->core.user_mode);
    if (arch->core.thread_pointer_slot)
        put(arch, block, arch->core.thread_pointer_slot,
            thread->thread_pointer + arch->thread_pointer_bias);
}
