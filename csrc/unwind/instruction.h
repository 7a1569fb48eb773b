/* Decodes the instructions of a process. */
#pragma once

#include "process/process.h"

/* The bytes at `address`, read into `window`. */
Reader code_window(Process *process, uint64_t address, uint8_t window[INSTRUCTION_WINDOW]);
/* The Arch that decodes the code at `address`: the dump's, or that of its second instruction set.
 */
const Arch *decoder_at(Process *process, uint64_t address);
/* What the TOC register holds in the code at `address`, or 0. */
uint64_t toc_at(Process *process, uint64_t address);
/* Whether an instruction that makes a system call starts at `address`, or ends there. */
bool starts_system_call(Process *process, uint64_t address);
bool ends_system_call(Process *process, uint64_t address);
/* False for an empty `code`. */
bool has_code_at(Process *process, uint64_t address, FixedCode code);
Instruction instruction_at(Process *process, uint64_t address);
/* What the instruction at the pc could have faulted on. */
Accesses accesses_at(Process *process, const Registers *registers);
/* The call or jump that ends at `end`. Its transfer is UNDECODABLE if there is none. */
Instruction transfer_before(Process *process, uint64_t end, Transfer wanted);
