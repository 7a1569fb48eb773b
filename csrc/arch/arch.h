/* Everything that differs between processors. Code outside this folder asks an Arch what a
 * processor does, and never which one it is. Registers have their DWARF numbers.
 *
 * To add a processor:
 *  1. Write arch/NAME.c, which defines an Arch; risc.h has most of a load-store processor's
 *     decoder. Members that are marked "optional" may stay zero.
 *     Start with the registers and `decode`: they give stacks for cores with call-frame rules.
 *  2. Add it to ARCHES in processors.c, and to ARCH_NAMES in processors.h.
 *  3. Add its row to gdbext/processors.py, for gdb.
 *  4. For the crash handler and the tracer, add a branch to preload/handler/arch.[ch] and
 *     preload/tracer/machine.h.
 *  5. Run the crash corpus on it under qemu, and name it in README.md. */
#pragma once

#include <elf.h>
#include <signal.h>

#include "arch/blocking_calls.h"
#include "arch/extension.h"
#include "arch/instruction.h"
#include "arch/machine.h"
#include "arch/registers.h"

enum { CALL_ARGUMENTS = 4, SYSCALL_ARGUMENTS = 5 };

/* A fault's si_code where only the fault itself is known. Like the kernel's codes, it is > 0. */
enum { FAULT_CODE_UNKNOWN = 0x7f };

typedef struct {
    int number; /* 0 if there was none */
    bool has_details;
    int code;
    int sender;       /* if `code` <= 0 */
    uint64_t address; /* if `code` > 0 */
    int system_call;  /* that seccomp refused, if `abi` is not 0 */
    uint32_t abi;     /* its AUDIT_ARCH_ number */
} Signal;

/* Whether the processor raises it, though a process may send it too. */
static inline bool is_fault_signal(int number)
{
    return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
           number == SIGTRAP;
}

static inline bool is_from_seccomp(const Signal *signal)
{
    enum { BY_SECCOMP = 1 };
    return signal->number == SIGSYS && signal->has_details && signal->code == BY_SECCOMP;
}

typedef struct {
    void *context;
    uint64_t (*word_at)(void *context, uint64_t address); /* 0 if it cannot be read */
} Memory;

/* The code that a signal handler returns to, which calls sigreturn. */
typedef struct {
    FixedCode code;
    int context, siginfo; /* offsets from sp; `siginfo` is -1 if the frame has none */
} Trampoline;

#define EXCEPTION_LAYOUT_64                                                                        \
    {                                                                                              \
        .header = 80, .unwind_header = 32, .count_before_type = 16                                 \
    }

struct Meaning;
typedef struct Arch Arch;
struct Arch {
    const char *name;      /* in reports, and in the crash handler's lines */
    const char *multiarch; /* Debian's directory for its libraries */
    uint16_t machine;      /* ELF's e_machine */
    uint8_t word;          /* bytes in a pointer */
    uint64_t code_mask;    /* the bits of a code pointer that are not a signature or a mode */

    /* Registers and calls. */
    uint8_t register_count, sp, fp, result;
    uint32_t callee_saved;
    uint8_t pushed_by_call; /* bytes of return address; 0 if a call leaves it in `link` */
    uint8_t link;
    bool returns_by_pop; /* though calls push nothing, a return may pop the pc */
    /* Optional: the register that the link is saved from or restored to, if that is another. */
    uint8_t link_carrier;
    uint8_t link_column;     /* optional: DWARF's number for a link that is no general register */
    bool arguments_on_stack; /* else the first ones are in `arguments` */
    uint8_t arguments[CALL_ARGUMENTS];
    uint8_t call_alignment; /* optional: of sp, at every call that may leave its module */
    /* Optional: the most that a variadic function pushes above its return address. */
    uint8_t argument_spill;

    /* Frame records: a saved frame pointer, with the return address above it. */
    bool keeps_frame_records;  /* nearly all code does, so their chain can be trusted */
    bool record_may_be_lowest; /* in its frame; otherwise it is always at the top */
    bool realigns_with_copy;   /* to realign the stack, gcc copies the return address */
    bool lacks_frame_records;  /* a frame pointer may point anywhere in its frame */
    uint8_t second_fp;         /* optional: the frame pointer of the second instruction set */
    /* A function may not save its return address or frame pointer on a path that never returns. */
    bool skips_saves;
    bool uses_second_fp;
    uint8_t back_chain_link; /* optional: see unwind/back_chain.h; the link's offset from sp */
    bool has_unwind_index;   /* see elf/unwind_index.h */

    /* Threads and the C++ runtime. */
    bool tls_above_pointer; /* TLS variant I, with the thread's descriptor below the pointer */
    uint16_t thread_pointer_bias; /* how far its register points beyond a Thread's value */
    int8_t dtv_slot; /* the pointer to the table of TLS blocks, in words from the thread pointer */
    struct {
        uint8_t header;            /* bytes from __cxa_exception's type to its _Unwind_Exception */
        uint8_t unwind_header;     /* the size of that, after which the thrown object lies */
        uint8_t count_before_type; /* libstdc++'s count of references */
    } exception;

    /* Optional: the frames of Go's runtime, in bytes. */
    struct {
        /* With a link register, where that is not one word: from sp to a call's first argument, and
         * the frame in which the signal handler saves `link`. */
        uint8_t first_argument, injected_frame;
        /* From sp to what asmcgocall saves; and before Go 1.22, if that differs. */
        uint8_t c_call, old_c_call;
    } go;

    uint8_t malloc_alignment; /* optional: glibc's, if it has never been 16 */

    /* Cores. Slots count words of elf_gregset_t, and are 0 where there is no such register. */
    struct {
        RegisterLayout registers;
        uint8_t slot_count, syscall_slot, thread_pointer_slot;
        uint8_t mode_slot, user_mode; /* gdb needs this value there to recognise the processor */
        uint8_t uid_size;             /* in elf_prpsinfo */
        struct {
            uint32_t type, size, offset;
        } tls_note;                /* optional: where the thread pointer is, if it has no slot */
        bool lacks_thread_pointer; /* the kernel writes none; see dump/thread_pointers.h */
        uint32_t signature_note;   /* optional: the type of the note that gives `code_mask` */
        uint32_t xcr0_note;        /* optional: the type of the note that has XCR0 */
    } core;
    struct {
        uint16_t processors[2]; /* the system stream's numbers for it; repeat a single one */
        RegisterLayout registers;
    } minidump;

    /* Signal frames. */
    RegisterLayout sigcontext;
    Trampoline trampolines[8];
    uint16_t saved_signal_mask; /* optional: its offset from sp in the first trampoline's frame */
    /* Optional: recognises a trampoline's frame by its content. */
    const Trampoline *(*signal_frame_at)(const Arch *arch, Memory memory, uint64_t sp);
    /* Optional, where the siginfo has no fixed offset: its address, or 0. */
    uint64_t (*find_siginfo)(Memory memory, uint64_t context);
    /* Optional: a sigcontext records the thread's latest fault, which may be an earlier signal's.
     */
    struct {
        int8_t trap, address; /* in words from its registers */
    } fault_slots;
    Signal (*fault_signal)(uint64_t trap, uint64_t address, uint64_t pc);

    /* System calls. */
    struct {
        FixedCode instructions[2];                    /* the second is optional */
        uint8_t number, arguments[SYSCALL_ARGUMENTS]; /* registers */
        int8_t return_address; /* the register that the instruction leaves it in, or -1 */
        const BlockingNumbers *blocking;
        /* Optional, if the `number` register survives the call: kill, tkill, tgkill,
         * rt_sigprocmask, rt_sigqueueinfo and rt_tgsigqueueinfo. */
        uint16_t sending[6];
        uint16_t exit; /* optional: tells the start of a thread where it has no rules or name */
        /* Optional: if a core's registers show that the thread is in a call, gives its first
         * argument, and makes an error in `result` negative. */
        bool (*entry_state)(Reader core_registers, int64_t *result, uint64_t *first_argument);
    } syscall;
    /* Optional: how libc calls the vDSO to make one, and the words that the vDSO has then pushed.
     */
    struct {
        FixedCode call;
        uint8_t fp_slot, return_slot;
    } vsyscall;

    /* Faults. */
    FixedCode breakpoint; /* optional: only if its trap leaves the pc after it */
    /* Optional: an access or jump beyond this many bits faults with no address recorded. */
    uint8_t canonical_bits;
    bool aborts_by_null_store; /* musl does, where there is no instruction such as hlt */

    /* Dynamic linking. */
    struct {
        uint32_t copy, global_data, jump_slot;
    } relocations;
    /* Optional: code reaches its module's data through a register that points into .got. */
    struct {
        uint16_t bias; /* from the start of that section */
        uint8_t pointer;
    } toc;
    /* Optional: a PLT that pushes an index and a link map, and then jumps to glibc's resolver. */
    struct {
        uint8_t stub_size, jump_size;
        uint8_t frame_register; /* the resolver points it just below those two words */
    } lazy_binding;

    /* Instructions. `code` starts at the instruction, and has at most INSTRUCTION_WINDOW bytes. */
    uint8_t instruction_alignment;
    /* Optional: a second instruction set, whose code pointers have their lowest bit set. Its Arch
     * has only what decoding needs; get the right one from decoder_at. */
    struct {
        const Arch *decoder;
        bool (*is_likely)(Reader code, size_t position); /* for code without a symbol */
    } second_set;
    struct Meaning (*meaning)(Reader code, uint64_t address); /* optional: see risc.h */
    uint8_t transfer_lengths[8]; /* of calls and jumps, in the order to try them; ends with 0 */
    Instruction (*decode)(const Arch *arch, Reader code, uint64_t address);
    /* `registers` is NULL if they are not known. */
    Accesses (*accesses)(const Arch *arch, Reader code, const Registers *registers);
    const struct OperandReader *operands; /* optional: for naming a bad pointer; see operands.h */
    /* Carries out the instruction at the machine's pc, or sets `failed`. */
    void (*emulate)(const Arch *arch, Machine *machine, Reader code,
                    const Instruction *instruction);
    /* Optional: for an instruction that raised SIGILL. */
    Extension (*extension)(const Arch *arch, Reader code, Features features);
    /* Optional: the number of the UBSan check that a trap instruction stands for, or -1. */
    int (*failed_check)(const Arch *arch, Reader code);
    /* Unless `arguments_on_stack`: follows the instructions that compilers use to pass a constant.
     * False means that any register may have changed. */
    bool (*track_constants)(const Arch *arch, Reader code, uint64_t address, Constant *registers);
    /* Optional: whether any instruction in `code` may take the address of the function that lies
     * `distance` bytes from its start, or jump to it. */
    bool (*refers_to)(Reader code, uint64_t distance);
};
