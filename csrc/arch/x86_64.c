#include "arch/operands.h"
#include "arch/x86.h"
#include "arch/x86_accesses.h"
#include "arch/x86_emulator.h"
#include "arch/x86_extensions.h"

enum { RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R10 = 10, R12 = 12 };
enum { WORD = 8, USER_CODE_SEGMENT = 0x33, CONTEXT = 40, SIGINFO = 304 };

static const uint8_t PRSTATUS[] = {10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0};
static const uint8_t SIGCONTEXT[] = {13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7};
static const uint8_t MINIDUMP[] = {15, 17, 16, 18, 21, 22, 20, 19, 23, 24, 25, 26, 27, 28, 29, 30};

static const Trampoline *signal_frame_at(const Arch *arch, Memory memory, uint64_t sp)
{
    enum { FLAGS_MAX = 7, FPSTATE_REACH = 1024 };
    enum { SEGMENTS = CONTEXT + 18 * WORD, FPSTATE = CONTEXT + 23 * WORD };
    bool fits = memory.word_at(memory.context, sp) <= FLAGS_MAX &&
                (uint16_t)memory.word_at(memory.context, sp + SEGMENTS) == USER_CODE_SEGMENT &&
                memory.word_at(memory.context, sp + FPSTATE) - sp < FPSTATE_REACH;
    return fits ? arch->trampolines : NULL;
}

static const BlockingNumbers BLOCKING = {
    [BLOCKS_IN_FUTEX] = {NR(202)},
    [BLOCKS_IN_RESTART] = {NR(219)},
    [BLOCKS_IN_READ] = {NR(0), NR(19)},
    [BLOCKS_IN_WRITE] = {NR(1), NR(20)},
    [BLOCKS_IN_RECV] = {NR(45), NR(47), NR(299)},
    [BLOCKS_IN_SEND] = {NR(44), NR(46), NR(307)},
    [BLOCKS_IN_ACCEPT] = {NR(43), NR(288)},
    [BLOCKS_IN_CONNECT] = {NR(42)},
    [BLOCKS_IN_FLOCK] = {NR(73)},
    [BLOCKS_IN_FCNTL] = {NR(72)},
    [BLOCKS_IN_POLL] = {NR(7)},
    [BLOCKS_IN_PPOLL] = {NR(271)},
    [BLOCKS_IN_SELECT] = {NR(23), NR(270)},
    [BLOCKS_IN_EPOLL_WAIT] = {NR(232), NR(281)},
    [BLOCKS_IN_EPOLL_PWAIT2] = {NR(441)},
};

const Arch ARCH_X86_64 = {
    .name = "x86_64",
    .multiarch = "x86_64-linux-gnu",
    .machine = EM_X86_64,
    .word = WORD,
    .code_mask = UINT64_MAX,
    .register_count = 16,
    .sp = RSP,
    .fp = RBP,
    .result = RAX,
    .callee_saved = 1 << RBX | 1 << RBP | 0xf << R12,
    .pushed_by_call = WORD,
    .arguments = {RDI, RSI, RDX, RCX},
    .call_alignment = 16,
    .realigns_with_copy = true,
    .dtv_slot = 1,
    .go.old_c_call = 40,
    .exception = EXCEPTION_LAYOUT_64,
    .core = {{16, PRSTATUS},
             .slot_count = 27,
             .syscall_slot = 15,
             .thread_pointer_slot = 21,
             .mode_slot = 17,
             .user_mode = USER_CODE_SEGMENT,
             .uid_size = 4,
             .xcr0_note = NT_X86_XSTATE},
    .minidump = {{9, 9}, {31, MINIDUMP}},
    .sigcontext = {16, SIGCONTEXT},
    .trampolines = {{{"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9}, CONTEXT, SIGINFO},
                    {{"\xb8\x0f\0\0\0\x0f\x05", 7}, CONTEXT, SIGINFO}},
    .saved_signal_mask = 296,
    .signal_frame_at = signal_frame_at,
    .fault_slots = {.trap = 20, .address = 22},
    .fault_signal = x86_fault,
    .syscall = {{{"\x0f\x05", 2}}, RAX, {RDI, RSI, RDX, R10, R8}, RCX, &BLOCKING},
    .breakpoint = {"\xcc", 1},
    .canonical_bits = 48,
    .relocations = {R_X86_64_COPY, R_X86_64_GLOB_DAT, R_X86_64_JUMP_SLOT},
    .lazy_binding = {.stub_size = 16, .jump_size = 6, .frame_register = RBX},
    .instruction_alignment = 1,
    .transfer_lengths = X86_TRANSFER_LENGTHS,
    .decode = x86_decode,
    .accesses = x86_accesses,
    .operands = &X86_64_OPERANDS,
    .emulate = x86_emulate,
    .extension = x86_extension,
    .failed_check = x86_failed_check,
    .track_constants = x86_64_track_constants,
    .refers_to = x86_64_refers_to,
};
