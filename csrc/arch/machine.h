/* The state in which a short function is emulated. It may write only to its own stack. */
#pragma once

#include <string.h>

#include "arch/registers.h"

/* No process has memory at these addresses. */
enum { MACHINE_STACK_START = 0x400, MACHINE_STACK_SIZE = 1024 };

typedef struct {
    void *context;
    bool (*read)(void *context, uint64_t address, size_t size, uint64_t *value);
    size_t word;
    uint64_t pc, value[REGISTER_COUNT];
    bool zero, negative, overflow;
    bool carry; /* as on x86: a subtraction sets it if it borrows */
    bool failed;
    uint8_t stack[MACHINE_STACK_SIZE];
} Machine;

static inline uint8_t *machine_stack_at(Machine *machine, uint64_t address, size_t size)
{
    uint64_t offset = address - MACHINE_STACK_START;
    return offset <= MACHINE_STACK_SIZE - size ? machine->stack + offset : NULL;
}

static inline uint64_t machine_load(Machine *machine, uint64_t address, size_t size)
{
    uint64_t value = 0;
    const uint8_t *own = machine_stack_at(machine, address, size);
    if (own)
        memcpy(&value, own, size);
    else
        machine->failed |= !machine->read(machine->context, address, size, &value);
    return value;
}

static inline void machine_store(Machine *machine, uint64_t address, size_t size, uint64_t value)
{
    uint8_t *own = machine_stack_at(machine, address, size);
    if (own)
        memcpy(own, &value, size);
    machine->failed |= !own;
}

/* `a` plus or minus `b`, in `bits` bits. Sets the flags. */
static inline uint64_t machine_add(Machine *machine, uint64_t a, uint64_t b, bool subtracts,
                                   unsigned bits)
{
    unsigned unused = 64 - bits;
    uint64_t result;
    int64_t signed_result;
    a <<= unused;
    b <<= unused;
    machine->carry =
        subtracts ? __builtin_sub_overflow(a, b, &result) : __builtin_add_overflow(a, b, &result);
    machine->overflow = subtracts ? __builtin_sub_overflow((int64_t)a, (int64_t)b, &signed_result)
                                  : __builtin_add_overflow((int64_t)a, (int64_t)b, &signed_result);
    machine->zero = !result;
    machine->negative = result >> 63;
    return result >> unused;
}
