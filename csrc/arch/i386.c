#include "arch/x86.h"
#include "arch/x86_accesses.h"
#include "arch/x86_emulator.h"
#include "arch/x86_extensions.h"

enum { EAX, ECX, EDX, EBX, ESP, EBP, ESI, EDI };
enum { WORD = 4 };

static const uint8_t PRSTATUS[] = {6, 1, 2, 0, 15, 5, 3, 4};
static const uint8_t SIGCONTEXT[] = {11, 10, 9, 8, 7, 6, 5, 4};
static const uint8_t MINIDUMP[] = {44, 43, 42, 41, 49, 45, 40, 39};

static const BlockingNumbers BLOCKING = {
    [BLOCKS_IN_FUTEX] = {NR(240), NR(422)},
    [BLOCKS_IN_RESTART] = {NR(0)},
    [BLOCKS_IN_READ] = {NR(3), NR(145)},
    [BLOCKS_IN_WRITE] = {NR(4), NR(146)},
    [BLOCKS_IN_RECV] = {NR(371), NR(372), NR(337), NR(417)},
    [BLOCKS_IN_SEND] = {NR(369), NR(370), NR(345)},
    [BLOCKS_IN_ACCEPT] = {NR(364)},
    [BLOCKS_IN_CONNECT] = {NR(362)},
    [BLOCKS_IN_FLOCK] = {NR(143)},
    [BLOCKS_IN_FCNTL] = {NR(55), NR(221)},
    [BLOCKS_IN_POLL] = {NR(168)},
    [BLOCKS_IN_PPOLL] = {NR(309), NR(414)},
    [BLOCKS_IN_SELECT] = {NR(142), NR(308), NR(413)},
    [BLOCKS_IN_EPOLL_WAIT] = {NR(256), NR(319)},
    [BLOCKS_IN_EPOLL_PWAIT2] = {NR(441)},
    [BLOCKS_IN_SOCKETCALL] = {NR(102)},
};

const Arch ARCH_I386 = {
    .name = "i386",
    .multiarch = "i386-linux-gnu",
    .machine = EM_386,
    .word = WORD,
    .code_mask = UINT32_MAX,
    .register_count = 8,
    .sp = ESP,
    .fp = EBP,
    .result = EAX,
    .callee_saved = 1 << EBX | 1 << EBP | 1 << ESI | 1 << EDI,
    .pushed_by_call = WORD,
    .arguments_on_stack = true,
    .realigns_with_copy = true,
    .dtv_slot = 1,
    .go.c_call = 4,
    .exception = {.header = 48, .unwind_header = 32, .count_before_type = 16},
    .core = {{12, PRSTATUS},
             .slot_count = 17,
             .syscall_slot = 11,
             .uid_size = 2,
             .tls_note = {NT_386_TLS, .size = 48, .offset = 4},
             .xcr0_note = NT_X86_XSTATE},
    .minidump = {{0, 0}, {46, MINIDUMP}},
    .sigcontext = {14, SIGCONTEXT},
    .trampolines = {{{"\xb8\xad\0\0\0\xcd\x80", 7}, .context = 160, .siginfo = 12},
                    {{"\x58\xb8\x77\0\0\0\xcd\x80", 8}, .context = 4, .siginfo = -1}},
    .fault_slots = {.trap = 12, .address = 21},
    .fault_signal = x86_fault,
    .syscall = {{{"\xcd\x80", 2}}, EAX, {EBX, ECX, EDX, ESI, EDI}, -1, &BLOCKING},
    /* call *%gs:0x10, to __kernel_vsyscall, which pushes ecx, edx and ebp. */
    .vsyscall = {{"\x65\xff\x15\x10\0\0\0", 7}, .fp_slot = 0, .return_slot = 3},
    .breakpoint = {"\xcc", 1},
    .relocations = {R_386_COPY, R_386_GLOB_DAT, R_386_JMP_SLOT},
    .instruction_alignment = 1,
    .transfer_lengths = X86_TRANSFER_LENGTHS,
    .decode = x86_decode,
    .accesses = x86_accesses,
    .emulate = x86_emulate,
    .extension = x86_extension,
    .failed_check = x86_failed_check,
};
