/* The state in which accessor.c follows a method, and its step for each processor. */
#pragma once

#include "unwind/instruction.h"

enum { MACHINE_STACK_SIZE = 1024 };

typedef struct {
    Process *process;
    uint64_t pc;
    uint64_t value[REGISTER_COUNT]; /* numbered as in instructions */
    bool zero;                      /* x86's flag */
    bool failed;
    uint8_t stack[MACHINE_STACK_SIZE];
} Machine;

uint64_t machine_load(Machine *machine, uint64_t address, size_t size);
void machine_store(Machine *machine, uint64_t address, size_t size, uint64_t value);

/* Each carries out the instruction at the pc, or sets `failed`. */
void step_x86(Machine *machine, Reader code, const Instruction *instruction);
void step_aarch64(Machine *machine, Reader code, const Instruction *instruction);
