#include "preload/handler/arch.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#include "preload/handler/memory.h"

typedef struct {
    const char *bytes;
    size_t size;
} Code;

#define CODE(literal) ((Code){literal, sizeof(literal) - 1})

#if defined(__x86_64__)
#define PC(context) ((context)->uc_mcontext.gregs[REG_RIP])
#define SYSCALL_NUMBER(context) ((context)->uc_mcontext.gregs[REG_RAX])
#define SYSCALL_ARGUMENT(context) ((context)->uc_mcontext.gregs[REG_RDI])
#define SYSCALL_RESULT SYSCALL_NUMBER
#define SYSCALL_CODE(context) CODE("\x0f\x05")
#elif defined(__i386__)
#define PC(context) ((context)->uc_mcontext.gregs[REG_EIP])
#define SYSCALL_NUMBER(context) ((context)->uc_mcontext.gregs[REG_EAX])
#define SYSCALL_ARGUMENT(context) ((context)->uc_mcontext.gregs[REG_EBX])
#define SYSCALL_RESULT SYSCALL_NUMBER
#define SYSCALL_CODE(context) CODE("\xcd\x80")
#elif defined(__arm__)
#define PC(context) ((context)->uc_mcontext.arm_pc)
#define SYSCALL_NUMBER(context) ((context)->uc_mcontext.arm_r7)
#define SYSCALL_ARGUMENT(context) ((context)->uc_mcontext.arm_r0)
#define SYSCALL_RESULT SYSCALL_ARGUMENT
#define IS_THUMB(context) ((context)->uc_mcontext.arm_cpsr & 0x20)
#define SYSCALL_CODE(context) (IS_THUMB(context) ? CODE("\0\xdf") : CODE("\0\0\0\xef"))
#else
#define PC(context) ((context)->uc_mcontext.pc)
#define SYSCALL_NUMBER(context) ((context)->uc_mcontext.regs[8])
#define SYSCALL_ARGUMENT(context) ((context)->uc_mcontext.regs[0])
#define SYSCALL_RESULT SYSCALL_ARGUMENT
#define SYSCALL_CODE(context) CODE("\x01\0\0\xd4")
#endif

/* Threads call this concurrently, so it cannot use the cache of readable pages. */
static bool code_is(uintptr_t address, Code code)
{
    return memory_probe(address) && memory_probe(address + code.size - 1) &&
           memcmp((const void *)address, code.bytes, code.size) == 0;
}

SyscallState arch_syscall_state(const ucontext_t *context)
{
    Code call = SYSCALL_CODE(context);
    if ((intptr_t)SYSCALL_RESULT(context) == -EINTR && code_is(PC(context) - call.size, call))
        return SYSCALL_INTERRUPTED;
    return code_is(PC(context), call) ? SYSCALL_RESTARTS : SYSCALL_NONE;
}

uintptr_t arch_awaited_futex(const ucontext_t *context)
{
    bool waits =
        SYSCALL_NUMBER(context) == SYS_futex && arch_syscall_state(context) == SYSCALL_RESTARTS;
    return waits ? SYSCALL_ARGUMENT(context) : 0;
}

int arch_awaited_descriptor(const ucontext_t *context)
{
    enum { DESCRIPTORS_MAX = 1 << 20 };
    uintptr_t first = SYSCALL_ARGUMENT(context);
    return first < DESCRIPTORS_MAX && arch_syscall_state(context) == SYSCALL_RESTARTS ? (int)first
                                                                                      : -1;
}

void arch_wait_forever(ucontext_t *context)
{
    if (arch_syscall_state(context) == SYSCALL_INTERRUPTED)
        PC(context) -= SYSCALL_CODE(context).size;
#ifdef SYS_pause
    SYSCALL_NUMBER(context) = SYS_pause;
#else
    SYSCALL_NUMBER(context) = SYS_ppoll;
    memset(context->uc_mcontext.regs, 0, 4 * sizeof context->uc_mcontext.regs[0]);
#endif
}

void arch_repeat_trap(ucontext_t *context)
{
#if defined(__x86_64__) || defined(__i386__) /* elsewhere the pc stays at the instruction */
    PC(context) -= code_is(PC(context) - 1, CODE("\xcc"));
#endif
}

#if defined(__x86_64__) || defined(__i386__)

enum { ERESTARTSYS = 512, NO_REGISTER = -1 };

#ifdef __x86_64__
static const int8_t DWARF_ORDER[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                     REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                     REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
static const int8_t CORE_ORDER[] = {
    REG_R15, REG_R14, REG_R13, REG_R12, REG_RBP, REG_RBX, REG_R11, REG_R10,     REG_R9,  REG_R8,
    REG_RAX, REG_RCX, REG_RDX, REG_RSI, REG_RDI, REG_RAX, REG_RIP, NO_REGISTER, REG_EFL, REG_RSP};
enum { CORE_AX = 10, CORE_SYSCALL = 15, CORE_PC = 16, CORE_CS = 17, CORE_SS = 20, CORE_FS = 21 };
#else
static const int8_t DWARF_ORDER[] = {REG_EAX, REG_ECX, REG_EDX, REG_EBX, REG_ESP,
                                     REG_EBP, REG_ESI, REG_EDI, REG_EIP};
static const int8_t CORE_ORDER[] = {REG_EBX, REG_ECX, REG_EDX, REG_ESI, REG_EDI, REG_EBP,
                                    REG_EAX, REG_DS,  REG_ES,  REG_FS,  REG_GS,  REG_EAX,
                                    REG_EIP, REG_CS,  REG_EFL, REG_ESP, REG_SS};
enum { CORE_AX = 6, CORE_GS = 10, CORE_SYSCALL = 11, CORE_PC = 12 };
#endif

void arch_registers(const ucontext_t *context, Registers *registers)
{
    registers->pc = PC(context);
    for (size_t i = 0; i < ARCH_REGISTERS; i++)
        registers->values[i] = context->uc_mcontext.gregs[DWARF_ORDER[i]];
}

uintptr_t arch_thread_pointer(void)
{
    uintptr_t pointer;
#ifdef __x86_64__
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
#else
    __asm__("mov %%gs:0, %0" : "=r"(pointer));
#endif
    return pointer;
}

void arch_core_registers(const ucontext_t *context, CoreRegisters *storage, SlimThread *thread)
{
    *storage = (CoreRegisters){0};
    uintptr_t *general = storage->general;
    for (size_t i = 0; i < sizeof CORE_ORDER; i++)
        if (CORE_ORDER[i] != NO_REGISTER)
            general[i] = context->uc_mcontext.gregs[CORE_ORDER[i]];
    /* The kernel has stepped back to repeat the call; a core shows the thread still inside it. */
    if (arch_syscall_state(context) == SYSCALL_RESTARTS) {
        general[CORE_AX] = -ERESTARTSYS;
        general[CORE_PC] += SYSCALL_CODE(context).size;
    } else {
        general[CORE_SYSCALL] = -1;
    }
    thread->registers = general;
#ifdef __x86_64__
    uint64_t selectors = context->uc_mcontext.gregs[REG_CSGSFS];
    general[CORE_CS] = selectors & 0xffff;
    general[CORE_SS] = selectors >> 48;
    general[CORE_FS] = arch_thread_pointer();
#else
    storage->tls[0] = (general[CORE_GS] & 0xffff) >> 3; /* struct user_desc: entry, base */
    storage->tls[1] = arch_thread_pointer();
    storage->tls_note = (SlimNote){NULL, "LINUX", NT_386_TLS, storage->tls, sizeof storage->tls};
    thread->notes = &storage->tls_note;
#endif
}

uintptr_t arch_strip(uintptr_t address)
{
    return address;
}

/* The length of `call *operand`, from the two bytes after its opcode; 0 for any other operation. */
static size_t indirect_call_length(uint8_t modrm, uint8_t sib)
{
    unsigned mode = modrm >> 6, base = modrm & 7;
    if ((modrm >> 3 & 7) != 2)
        return 0;
    if (mode == 3)
        return 2;
    size_t length = base == 4 ? 3 : 2;
    if (mode == 0)
        return length + ((base == 4 ? sib & 7 : base) == 5 ? 4 : 0);
    return length + (mode == 1 ? 1 : 4);
}

bool arch_follows_call(uintptr_t address)
{
    enum { LONGEST = 7 };
    uint8_t code[LONGEST + 1] = {0};
    if (!memory_read(address - LONGEST, code, LONGEST))
        return false;
    for (size_t length = 2; length <= LONGEST; length++) {
        const uint8_t *start = code + LONGEST - length;
        if (start[0] == 0xff && indirect_call_length(start[1], start[2]) == length)
            return true;
    }
    return code[LONGEST - 5] == 0xe8;
}

const ucontext_t *arch_signal_context(uintptr_t pc, uintptr_t sp)
{
    char code[9];
    if (!memory_read(pc, code, sizeof code))
        return NULL;
#ifdef __x86_64__
    if (memcmp(code, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9) == 0) /* rt_sigreturn */
        return (const ucontext_t *)sp;
#else
    if (memcmp(code, "\xb8\xad\0\0\0\xcd\x80", 7) == 0) /* rt_sigreturn: the third argument */
        return (const ucontext_t *)memory_word(sp + 8);
    if (memcmp(code, "\x58\xb8\x77\0\0\0\xcd\x80", 8) == 0) /* sigreturn: only the registers */
        return (const ucontext_t *)(sp + 4 - offsetof(ucontext_t, uc_mcontext));
#endif
    return NULL;
}

#else

enum { SIGINFO_SIZE = 128 };

/* The general registers, the pc and the status are consecutive in a context and in a core. */
static const void *general_registers(const ucontext_t *context)
{
#ifdef __arm__
    return (const char *)&context->uc_mcontext + offsetof(mcontext_t, arm_r0);
#else
    return (const char *)&context->uc_mcontext + offsetof(mcontext_t, regs);
#endif
}

void arch_registers(const ucontext_t *context, Registers *registers)
{
    registers->pc = PC(context);
    memcpy(registers->values, general_registers(context), sizeof registers->values);
}

uintptr_t arch_thread_pointer(void)
{
    return (uintptr_t)__builtin_thread_pointer();
}

void arch_core_registers(const ucontext_t *context, CoreRegisters *storage, SlimThread *thread)
{
    memcpy(storage->general, general_registers(context), sizeof storage->general);
    if (ARCH_IS_ARM32) /* orig_r0 */
        storage->general[ARCH_CORE_REGISTERS - 1] = storage->general[0];
    uintptr_t pointer = arch_thread_pointer();
    memcpy(storage->tls, &pointer, sizeof pointer);
    storage->tls_note = (SlimNote){NULL, "LINUX", NT_ARM_TLS, storage->tls, sizeof pointer};
    thread->registers = storage->general;
    thread->notes = &storage->tls_note;
}

#ifdef __arm__

uintptr_t arch_strip(uintptr_t address)
{
    return address & ~(uintptr_t)1;
}

bool arch_follows_call(uintptr_t address)
{
    uint32_t code;
    if (!memory_read(address - sizeof code, &code, sizeof code))
        return false;
    bool in_thumb = (code & 0xc000f800) == 0xc000f000 || (code >> 16 & 0xff87) == 0x4780;
    bool in_arm = (code & 0x0f000000) == 0x0b000000 || code >> 25 == 0x7d ||
                  (code & 0x0ffffff0) == 0x012fff30;
    return in_thumb || (in_arm && address % 4 == 0); /* bl, blx */
}

const ucontext_t *arch_signal_context(uintptr_t pc, uintptr_t sp)
{
    /* Each moves the number of a system call to r7, and makes the call. */
    static const struct {
        uint32_t mask, move;
        unsigned shift;
    } FORMS[] = {
        {0xffffff00, 0xe3a07000, 0}, {0xff00ffff, 0x0700f04f, 16}, {0xffffff00, 0xdf002700, 0}};
    uint32_t code = memory_word(pc);
    for (size_t i = 0; i < sizeof FORMS / sizeof *FORMS; i++) {
        uint8_t number = code >> FORMS[i].shift;
        uint32_t next = memory_word(pc + sizeof code);
        bool calls = code >> 16 == 0xdf00 || next >> 24 == 0xef || (next & 0xffff) == 0xdf00;
        if ((code & FORMS[i].mask) == FORMS[i].move && calls &&
            (number == SYS_rt_sigreturn || number == SYS_sigreturn))
            return (const ucontext_t *)(sp + (number == SYS_rt_sigreturn ? SIGINFO_SIZE : 0));
    }
    return NULL;
}

#else

uintptr_t arch_strip(uintptr_t address)
{
    register uintptr_t link __asm__("x30") = address;
    __asm__("hint #7" : "+r"(link)); /* xpaclri, which older processors ignore */
    return link;
}

bool arch_follows_call(uintptr_t address)
{
    uint32_t code;
    return memory_read(address - sizeof code, &code, sizeof code) &&
           ((code & 0xfc000000) == 0x94000000 || (code & 0xfefff000) == 0xd63f0000); /* bl, blr */
}

const ucontext_t *arch_signal_context(uintptr_t pc, uintptr_t sp)
{
    bool returns = memory_word(pc) == 0xd4000001d2801168; /* mov x8, #139; svc #0 */
    return returns ? (const ucontext_t *)(sp + SIGINFO_SIZE) : NULL;
}

#endif
#endif

uint64_t arch_xcr0(void)
{
#if defined(__aarch64__) || defined(__arm__)
    return 0;
#else
    enum { HAS_XGETBV = 1 << 27, X87_AND_SSE = 3 };
    uint32_t low = 1, unused, features = 0, high;
    __asm__("cpuid" : "+a"(low), "=b"(unused), "+c"(features), "=d"(high));
    if (!(features & HAS_XGETBV))
        return X87_AND_SSE;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return (uint64_t)high << 32 | low;
#endif
}
