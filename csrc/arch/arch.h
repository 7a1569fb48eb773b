/* What differs between processors, as data. Registers have their DWARF numbers. */
#pragma once

#include "base/reader.h"

enum { REGISTER_COUNT = 32 };

typedef struct {
    uint64_t pc;
    uint64_t value[REGISTER_COUNT];
    uint32_t known; /* a bit for each value */
} Registers;

/* Where a kernel structure keeps each register, in words. NULL slots are in DWARF's order. */
typedef struct {
    uint8_t pc;
    const uint8_t *slots;
} RegisterLayout;

typedef struct {
    const char *name;
    uint16_t machine;
    uint8_t word; /* bytes */
    uint8_t register_count;
    uint8_t sp, fp;
    int8_t link; /* the register that a call leaves its return address in, or -1 */
    uint32_t callee_saved;
    uint64_t code_mask; /* the bits of a code pointer that are not a signature */
    RegisterLayout prstatus, sigcontext;
    uint8_t syscall_arguments[4];
    uint16_t futex_syscalls[2];
} Arch;

const Arch *arch_for(uint16_t machine, unsigned word);
bool read_registers(const Arch *arch, const RegisterLayout *layout, Reader words,
                    Registers *registers);

static inline bool register_known(const Registers *registers, unsigned number)
{
    return number < REGISTER_COUNT && (registers->known >> number & 1);
}

static inline void register_set(Registers *registers, unsigned number, uint64_t value)
{
    registers->value[number] = value;
    registers->known |= 1U << number;
}
