#include "arch/arm_a32.h"
#include "arch/arm_modes.h"
#include "arch/arm_shared.h"
#include "arch/arm_thumb.h"

enum { WORD = 4, STATUS = 16, USER_MODE = 0x10 };
/* In a signal frame. One with a siginfo has it first. */
enum { SIGINFO_SIZE = 128, CONTEXT = 32, RT_CONTEXT = SIGINFO_SIZE + CONTEXT };

static const BlockingNumbers BLOCKING = {
    [BLOCKS_IN_FUTEX] = {NR(240), NR(422)},
    [BLOCKS_IN_RESTART] = {NR(0)},
    [BLOCKS_IN_READ] = {NR(3), NR(145)},
    [BLOCKS_IN_WRITE] = {NR(4), NR(146)},
    [BLOCKS_IN_RECV] = {NR(291), NR(292), NR(297), NR(365)},
    [BLOCKS_IN_SEND] = {NR(289), NR(290), NR(296), NR(374)},
    [BLOCKS_IN_ACCEPT] = {NR(285), NR(366)},
    [BLOCKS_IN_CONNECT] = {NR(283)},
    [BLOCKS_IN_FLOCK] = {NR(143)},
    [BLOCKS_IN_FCNTL] = {NR(55), NR(221)},
    [BLOCKS_IN_POLL] = {NR(168)},
    [BLOCKS_IN_PPOLL] = {NR(336), NR(414)},
    [BLOCKS_IN_SELECT] = {NR(142), NR(335), NR(413)},
    [BLOCKS_IN_EPOLL_WAIT] = {NR(252), NR(346)},
    [BLOCKS_IN_EPOLL_PWAIT2] = {NR(441)},
};

/* The kernel marks a frame without a siginfo in its uc_flags. In the other kind that is 0, like
 * uc_link. Both have the processor's user mode in the saved status. */
static const Trampoline *signal_frame_at(const Arch *arch, Memory memory, uint64_t sp)
{
    enum { PLAIN_MARK = 0x5ac3c35a, MODE_BITS = 0x1f };
    bool is_plain = memory.word_at(memory.context, sp) == PLAIN_MARK;
    uint64_t context = sp + (is_plain ? CONTEXT : RT_CONTEXT);
    bool fits =
        (memory.word_at(memory.context, context + STATUS * WORD) & MODE_BITS) == USER_MODE &&
        (is_plain || (memory.word_at(memory.context, sp) - 1 < NSIG &&
                      !memory.word_at(memory.context, sp + SIGINFO_SIZE) &&
                      !memory.word_at(memory.context, sp + SIGINFO_SIZE + WORD) &&
                      memory.word_at(memory.context, context + SP * WORD)));
    return fits ? &arch->trampolines[is_plain] : NULL;
}

/* The kernel sets a trap number for page faults and undefined instructions. qemu sets none. */
static Signal fault_signal(uint64_t trap, uint64_t address, uint64_t pc)
{
    enum { UNDEFINED = 6, PAGE_FAULT = 14 };
    if (trap == PAGE_FAULT)
        return (Signal){SIGSEGV, true, FAULT_CODE_UNKNOWN, .address = address};
    return trap == UNDEFINED ? (Signal){SIGILL, true, FAULT_CODE_UNKNOWN, .address = pc}
                             : (Signal){0};
}

/* The calls of rt_sigreturn and of sigreturn, whose numbers go to r7. */
#define TRAMPOLINES(before, after, rt_call, call)                                                  \
    {{before "\xad" after rt_call, sizeof(before after rt_call)}, RT_CONTEXT, 0},                  \
    {                                                                                              \
        {before "\x77" after call, sizeof(before after call)}, CONTEXT, -1                         \
    }

#define FRAME_REGISTERS                                                                            \
    .word = WORD, .code_mask = UINT32_MAX - 1, .sp = SP, .fp = FP, .second_fp = THUMB_FP,          \
    .link = LR, .link_carrier = PC

static const Arch THUMB = {
    FRAME_REGISTERS,
    .uses_second_fp = true,
    .transfer_lengths = {4, 2},
    RISC_DECODER(thumb_meaning),
};

const Arch ARCH_ARM = {
    .name = "arm",
    .multiarch = "arm-linux-gnueabihf",
    .machine = EM_ARM,
    FRAME_REGISTERS,
    .register_count = 15,
    .result = 0,
    .returns_by_pop = true,
    .callee_saved = 0xffU << 4,
    .arguments = {0, 1, 2, 3},
    .call_alignment = 8,
    .lacks_frame_records = true,
    .argument_spill = 16,
    .skips_saves = true,
    .has_unwind_index = true,
    .tls_above_pointer = true,
    .malloc_alignment = 8,
    .go.c_call = 16,
    .exception = {.header = 32, .unwind_header = 88, .count_before_type = 8},
    .core = {{.pc = PC},
             .slot_count = 18,
             .mode_slot = STATUS,
             .user_mode = USER_MODE,
             .uid_size = 2,
             .lacks_thread_pointer = true,
             /* Only the crash handler and `gdbext slim` write this note. */
             .tls_note = {NT_ARM_TLS, .size = WORD}},
    .minidump = {{5, 5}, {.pc = 1 + PC, .first = 1}},
    .sigcontext = {.pc = PC},
    /* libc's in ARM and in Thumb code, and then the kernel's own, which lie in its sigpage. */
    .trampolines = {TRAMPOLINES("", "\x70\xa0\xe3", "\0\0\0\xef", "\0\0\0\xef"),
                    TRAMPOLINES("\x4f\xf0", "\x07", "\0\xdf", "\0\xdf"),
                    TRAMPOLINES("", "\x70\xa0\xe3", "\xad\0\x90\xef", "\x77\0\x90\xef"),
                    TRAMPOLINES("", "\x27", "\0\xdf", "\0\xdf")},
    .signal_frame_at = signal_frame_at,
    .fault_slots = {.trap = -3, .address = 17},
    .fault_signal = fault_signal,
    .syscall = {{{"\0\0\0\xef", 4}, {"\0\xdf", 2}},
                7,
                {0, 1, 2, 3, 4},
                -1,
                &BLOCKING,
                .sending = {37, 238, 268, 175, 178, 363},
                .exit = 1},
    .aborts_by_null_store = true,
    .relocations = {R_ARM_COPY, R_ARM_GLOB_DAT, R_ARM_JUMP_SLOT},
    .instruction_alignment = 2,
    .second_set = {&THUMB, looks_like_thumb},
    .transfer_lengths = {4, 8},
    RISC_DECODER(arm_meaning),
};
