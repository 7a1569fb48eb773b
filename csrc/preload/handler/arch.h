/* All that the handler knows of x86-64, i386, AArch64 and ARM32. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

#include "layout/slim_core.h"

/* Registers have their DWARF numbers. ARCH_CORE_REGISTERS is the length of elf_gregset_t.
 * ARCH_LANDING_PAD is the first three bytes of endbr or bti. */
#if defined(__x86_64__)
#define ARCH_NAME "x86_64"
#define ARCH_RETURN_FIRST_MEMBER "\x48\x8b\x47\x08\xc3" /* mov rax, [rdi + 8]; ret */
#define ARCH_LANDING_PAD 0x1e0ff3
enum { ARCH_MACHINE = EM_X86_64, ARCH_CORE_REGISTERS = 27, ARCH_TLS_ABOVE_POINTER = 0 };
enum { ARCH_REGISTERS = 17, ARCH_FP = 6, ARCH_SP = 7, ARCH_RA = 16, ARCH_CALL_PUSHES = 1 };
#elif defined(__i386__)
#define ARCH_NAME "i386"
#define ARCH_RETURN_FIRST_MEMBER "\x8b\x44\x24\x04\x8b\x40\x04\xc3"
#define ARCH_LANDING_PAD 0x1e0ff3
enum { ARCH_MACHINE = EM_386, ARCH_CORE_REGISTERS = 17, ARCH_TLS_ABOVE_POINTER = 0 };
enum { ARCH_REGISTERS = 9, ARCH_FP = 5, ARCH_SP = 4, ARCH_RA = 8, ARCH_CALL_PUSHES = 1 };
#elif defined(__aarch64__)
#define ARCH_NAME "aarch64"
#define ARCH_RETURN_FIRST_MEMBER "\x00\x04\x40\xf9\xc0\x03\x5f\xd6"
#define ARCH_LANDING_PAD 0x03245f
enum { ARCH_MACHINE = EM_AARCH64, ARCH_CORE_REGISTERS = 34, ARCH_TLS_ABOVE_POINTER = 1 };
enum { ARCH_REGISTERS = 32, ARCH_FP = 29, ARCH_SP = 31, ARCH_RA = 30, ARCH_CALL_PUSHES = 0 };
#elif defined(__arm__) && defined(__ARMEL__)
#define ARCH_NAME "arm"
#define ARCH_RETURN_FIRST_MEMBER "\x04\x00\x90\xe5\x1e\xff\x2f\xe1"
#define ARCH_LANDING_PAD 0
enum { ARCH_MACHINE = EM_ARM, ARCH_CORE_REGISTERS = 18, ARCH_TLS_ABOVE_POINTER = 1 };
enum { ARCH_REGISTERS = 16, ARCH_FP = 11, ARCH_SP = 13, ARCH_RA = 14, ARCH_CALL_PUSHES = 0 };
#else
#error "the crash handler supports x86-64, i386, AArch64 and ARM32"
#endif

/* ARM32 has its own ABI for unwinding and exceptions, and no one layout of frame records. */
enum { ARCH_IS_ARM32 = (int)ARCH_MACHINE == EM_ARM };

typedef struct {
    uintptr_t pc;
    uintptr_t values[ARCH_REGISTERS];
} Registers;

/* A thread's registers as a core holds them. */
typedef struct {
    uintptr_t general[ARCH_CORE_REGISTERS];
    uint32_t tls[4];
    SlimNote tls_note;
} CoreRegisters;

void arch_registers(const ucontext_t *context, Registers *registers);
uintptr_t arch_thread_pointer(void);
/* On x86, the sets of registers that the kernel has enabled; else 0. */
uint64_t arch_xcr0(void);
/* Call it in the thread that `context` is of. Sets `thread`'s registers and notes. */
void arch_core_registers(const ucontext_t *context, CoreRegisters *storage, SlimThread *thread);

/* A return address without its authentication code, or Thumb's bit. */
uintptr_t arch_strip(uintptr_t address);
bool arch_follows_call(uintptr_t address);
/* If the code at `pc` returns from a signal handler, the context that it restores; else NULL. */
const ucontext_t *arch_signal_context(uintptr_t pc, uintptr_t sp);

/* Makes the thread run into its breakpoint instruction again. */
void arch_repeat_trap(ucontext_t *context);

typedef enum {
    SYSCALL_NONE,
    SYSCALL_RESTARTS,   /* the pc is at the instruction again */
    SYSCALL_INTERRUPTED /* the call has failed with EINTR */
} SyscallState;

/* Whether a signal found the thread in a system call. */
SyscallState arch_syscall_state(const ucontext_t *context);
/* The address that the thread waits on, if its call is a futex that restarts; else 0. */
uintptr_t arch_awaited_futex(const ucontext_t *context);
/* The first argument of a call that restarts, if that may be a descriptor; else -1. */
int arch_awaited_descriptor(const ucontext_t *context);
/* Turns the thread's system call into one that only a signal ends. */
void arch_wait_forever(ucontext_t *context);
