/* A thread's general registers, by their DWARF numbers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { REGISTER_COUNT = 32 };

typedef struct {
    uint64_t pc;
    uint64_t value[REGISTER_COUNT];
    uint32_t known; /* a bit for each value */
} Registers;

/* Where a structure keeps each register, in words. */
typedef struct {
    uint8_t pc;
    const uint8_t *slots; /* NULL if they are in DWARF's order, from `first` on */
    uint8_t first;
} RegisterLayout;

static inline unsigned register_slot(const RegisterLayout *layout, unsigned number)
{
    return layout->slots ? layout->slots[number] : layout->first + number;
}

static inline bool register_known(const Registers *registers, unsigned number)
{
    return number < REGISTER_COUNT && (registers->known >> number & 1);
}

static inline void register_set(Registers *registers, unsigned number, uint64_t value)
{
    registers->value[number] = value;
    registers->known |= 1U << number;
}
