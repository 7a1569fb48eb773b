/* Little-endian POWER, with the ELFv2 ABI. */
#include "arch/risc.h"

/* The link register is no general register. It is kept in the place of r13, the thread pointer,
 * which a Thread has anyway. */
enum { R0, SP, TOC, R3, R12 = 12, LINK, FP = 31, LINK_COLUMN = 65, THREAD_POINTER = 13 };
/* The slots of pt_regs. */
enum { NIP = 32, ORIG_R3 = 34, LR = 36, CCR = 38, TRAP = 40 };
enum { WORD = 8, MCONTEXT = 232, KERNEL_GAP = 128, QEMU_GAP = 144, QEMU_SIGINFO = 1896 };
enum { MTCTR_R12 = 0x7d8903a6, BCTR = 0x4e800420 };

static const uint8_t SLOTS[] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, LR, 14, 15,
                                16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31};

/* As a base, r0 means zero. */
static Sum offset_from(unsigned base, int64_t offset)
{
    return sum_of(base == R0 ? NO_OPERAND : (int)base, offset);
}

/* `size` is 0 for a floating-point or vector register. */
static Meaning access_of(uint32_t bits, bool loads, Sum address, unsigned size, bool updates)
{
    unsigned data = field(bits, 21, 5);
    Meaning access =
        size ? means_access(loads, 1U << data, address, size) : means_odd_access(loads, 0, address);
    if (updates && address.base == NO_OPERAND)
        return means_transfer(UNDECODABLE, 0);
    if (updates && address.index == NO_OPERAND)
        access.step = address.displacement;
    else if (updates)
        access.changed = register_bit(address.base);
    return access;
}

static Meaning signed_load(uint32_t bits, Sum address, bool updates)
{
    Meaning access = access_of(bits, true, address, 0, updates);
    access.changed |= 1U << field(bits, 21, 5);
    return access;
}

/* Opcodes 32 to 55, which come in pairs of which the second updates the base. */
static Meaning plain_access(uint32_t bits, unsigned opcode, Sum address)
{
    enum { LHA = 5, LMW = 7 };
    static const uint8_t sizes[] = {4, 1, 4, 1, 2, 2, 2, 0, 0, 0, 0, 0};
    unsigned pair = (opcode - 32) / 2;
    bool loads = 0x333 >> pair & 1;
    return pair == LMW   ? (Meaning){MEANS_UNKNOWN}
           : pair == LHA ? signed_load(bits, address, opcode % 2)
                         : access_of(bits, loads, address, sizes[pair], opcode % 2);
}

/* Opcode 31. */
static Meaning extended(uint32_t bits)
{
    unsigned first = field(bits, 21, 5), second = field(bits, 16, 5), third = field(bits, 11, 5);
    unsigned code = field(bits, 1, 10), row = code >> 5, column = code % 32;
    Sum address = second == R0 ? sum_of((int)third, 0) : indexed_sum(second, third, 1);
    if (bits == 0x7fe00008)
        return means_transfer(TRAPS, 0);
    if ((bits & 0xfc1ffeff) == 0x7c0802a6) /* mflr, mtlr */
        return field(bits, 8, 1) ? means_sum(LINK, sum_of((int)first, 0))
                                 : means_sum(first, sum_of(LINK, 0));
    if (code == 444 && first == third) /* mr */
        return means_sum(second, sum_of((int)first, 0));
    if (code == 266)
        return means_sum(first, indexed_sum(second, third, 1));
    if (column == 23 && row < 24)
        return plain_access(bits, 32 + row, address);
    if (column == 21 && (row & ~5U) == 0) /* ldx, ldux, stdx, stdux */
        return access_of(bits, row < 4, address, WORD, row % 2);
    if (code == 341 || code == 373)
        return signed_load(bits, address, code == 373);
    if (column == 20 && row < 4) { /* lwarx and its relatives */
        Meaning access = signed_load(bits, address, false);
        access.alignment = (uint8_t[]){4, 1, 8, 2}[row];
        return access;
    }
    /* Vector registers. Bit 2 of the row tells a store; those left out take a length or shift. */
    if (column == 7 || column == 12)
        return means_odd_access(!(row & 4), 0, address);
    if (code == 598 || code == 278 || code == 246) /* sync and prefetches */
        return means_change(0);
    if (column == 13 || (column >= 20 && column <= 23) || column == 6)
        return (Meaning){MEANS_UNKNOWN};
    /* Comparisons and moves to special registers write none, logic and shifts the second. */
    if (column == 0 || column == 4 || column == 16 || code == 467)
        return means_change(0);
    return means_change((column >= 24 ? 1U << second : 1U << first | 1U << second) & ~(1U << SP));
}

static Meaning branch_by_register(uint32_t bits)
{
    enum { TO_LINK = 16, TO_COUNT = 528 };
    unsigned code = field(bits, 1, 10);
    if (code != TO_LINK && code != TO_COUNT)
        return means_change(code % 32 == 2 ? 1U << field(bits, 21, 5) : 0); /* addpcis */
    Meaning meaning = code == TO_LINK ? means_indirect(bits & 1 ? CALLS : RETURNS, LINK)
                                      : means_transfer(bits & 1 ? CALLS : JUMPS, 0);
    meaning.is_conditional = (field(bits, 21, 5) & 0x14) != 0x14;
    return meaning;
}

/* addis r12, r2, a (which may be left out); ld r12, b(r12); mtctr r12; bctr */
static bool find_plt_stub(uint32_t bits, Reader rest, Meaning *found)
{
    int64_t offset = 0;
    bool is_far = bits >> 16 == 0x3d82;
    if (is_far) {
        offset = signed_field(bits, 0, 16) * 65536;
        bits = (uint32_t)read_uint(&rest, 4);
    }
    if (bits >> 16 != (is_far ? 0xe98c : 0xe982) || read_uint(&rest, 4) != MTCTR_R12 ||
        read_uint(&rest, 4) != BCTR)
        return false;
    *found = means_transfer(JUMPS, 0);
    found->flow.is_through_toc = true;
    found->flow.got_offset = (int32_t)(offset + signed_field(bits, 0, 16));
    return true;
}

static Meaning single(uint32_t bits, uint64_t pc)
{
    unsigned opcode = bits >> 26, first = field(bits, 21, 5), second = field(bits, 16, 5);
    int64_t constant = signed_field(bits, 0, 16);
    Sum aligned = offset_from(second, constant & ~3);
    switch (opcode) {
    case 0: /* as in the table that follows each function */
        return means_transfer(UNDECODABLE, 0);
    case 1: /* a prefix of POWER10 */
        return (Meaning){MEANS_UNKNOWN, .flow.length = 8};
    case 14:
        return means_sum(first, offset_from(second, constant));
    case 15: /* A function's global entry finds its TOC from r12, which has its own address. */
        return means_sum(first, first == TOC && second == R12
                                    ? sum_of(NO_OPERAND, (int64_t)pc + constant * 65536)
                                    : offset_from(second, constant * 65536));
    case 16: /* `bcl` to the next instruction only reads the pc */
        return bits & 1 ? means_change(1U << LINK)
                        : means_transfer(BRANCHES, pc + (uint64_t)(constant & ~3));
    case 17: /* sc, scv */
        return means_change(1U << R3);
    case 18:
        return means_transfer(bits & 1 ? CALLS : JUMPS,
                              (bits & 2 ? 0 : pc) + (uint64_t)signed_field(bits, 2, 24) * 4);
    case 19:
        return branch_by_register(bits);
    case 31:
        return extended(bits);
    case 58:
        return bits & 2 ? signed_load(bits, aligned, false)
                        : access_of(bits, true, aligned, WORD, bits & 1);
    case 62:
        return access_of(bits, false, aligned, bits & 2 ? 0 : WORD, bits % 4 == 1);
    case 57:
        return means_odd_access(true, 0, aligned);
    case 61: /* lxv and stxv, whose offsets are multiples of 16, and scalar stores */
        return means_odd_access(bits % 8 == 1, 0,
                                bits % 4 == 1 ? offset_from(second, constant & ~15) : aligned);
    case 4:
    case 59:
    case 60:
    case 63:
        return (Meaning){MEANS_FLOAT};
    default:
        break;
    }
    if (opcode >= 32 && opcode < 56)
        return plain_access(bits, opcode, offset_from(second, constant));
    if (opcode == 6 || opcode == 56)
        return (Meaning){MEANS_UNKNOWN};
    bool writes_nothing = opcode < 4 || opcode == 10 || opcode == 11 || bits == 0x60000000;
    return means_change(writes_nothing ? 0 : 1U << (opcode >= 20 ? second : first));
}

static Meaning meaning_of(Reader code, uint64_t address)
{
    uint32_t bits = (uint32_t)read_uint(&code, 4);
    Meaning meaning;
    if (!find_plt_stub(bits, code, &meaning))
        meaning = single(bits, address);
    bool uses_thread_pointer =
        meaning.kind != MEANS_OTHER && field(bits, 0, 11) != 0x2a6 &&
        (meaning.sum.base == THREAD_POINTER || meaning.sum.index == THREAD_POINTER);
    if (uses_thread_pointer)
        meaning = (Meaning){MEANS_UNKNOWN};
    meaning.flow.length = meaning.flow.length ?: 4;
    return meaning;
}

/* What lies between the context and the siginfo depends on how the kernel was built. But the
 * siginfo is always written, right after a pointer to itself and one to the context. */
static uint64_t find_siginfo(Memory memory, uint64_t context)
{
    enum { FIRST = 1280, LAST = 3584 };
    for (uint64_t at = context + FIRST; at < context + LAST; at += WORD) {
        if (memory.word_at(memory.context, at) == at + 2 * WORD &&
            memory.word_at(memory.context, at + WORD) == context - MCONTEXT)
            return at + 2 * WORD;
    }
    return 0;
}

/* The kernel dumps a thread before it prepares to restart its system call. Then r3 has the error,
 * which `sc` gives as a positive number with a flag in CR0, and `scv` as a negative one. */
static bool interrupted_call(Reader slots, int64_t *result, uint64_t *first_argument)
{
    enum { BY_SC = 0xc00, BY_SCV = 0x3000, FAILED = 1 << 28 };
    uint64_t trap = read_uint_at(&slots, TRAP * WORD, WORD) & 0xfff0;
    if (trap != BY_SC && trap != BY_SCV)
        return false;
    if (trap == BY_SC && read_uint_at(&slots, CCR * WORD, WORD) & FAILED)
        *result = -*result;
    *first_argument = read_uint_at(&slots, ORIG_R3 * WORD, WORD);
    return true;
}

static const BlockingNumbers BLOCKING = {
    [BLOCKS_IN_FUTEX] = {NR(221)},
    [BLOCKS_IN_RESTART] = {NR(0)},
    [BLOCKS_IN_READ] = {NR(3), NR(145)},
    [BLOCKS_IN_WRITE] = {NR(4), NR(146)},
    [BLOCKS_IN_RECV] = {NR(336), NR(337), NR(342), NR(343)},
    [BLOCKS_IN_SEND] = {NR(334), NR(335), NR(341), NR(349)},
    [BLOCKS_IN_ACCEPT] = {NR(330), NR(344)},
    [BLOCKS_IN_CONNECT] = {NR(328)},
    [BLOCKS_IN_FLOCK] = {NR(143)},
    [BLOCKS_IN_FCNTL] = {NR(55)},
    [BLOCKS_IN_POLL] = {NR(167)},
    [BLOCKS_IN_PPOLL] = {NR(281)},
    [BLOCKS_IN_SELECT] = {NR(142), NR(280)},
    [BLOCKS_IN_EPOLL_WAIT] = {NR(238), NR(303)},
    [BLOCKS_IN_EPOLL_PWAIT2] = {NR(441)},
    [BLOCKS_IN_SOCKETCALL] = {NR(102)},
};

const Arch ARCH_PPC64LE = {
    .name = "ppc64le",
    .multiarch = "powerpc64le-linux-gnu",
    .machine = EM_PPC64,
    .word = WORD,
    .code_mask = UINT64_MAX,
    .register_count = 32,
    .sp = SP,
    .fp = FP,
    .result = R3,
    .callee_saved = UINT32_MAX << 14,
    .link = LINK,
    .link_carrier = R0,
    .link_column = LINK_COLUMN,
    .arguments = {R3, R3 + 1, R3 + 2, R3 + 3},
    .call_alignment = 16,
    .lacks_frame_records = true,
    .back_chain_link = 16,
    .tls_above_pointer = true,
    .thread_pointer_bias = 0x7000,
    .dtv_slot = -1,
    .go = {.first_argument = 32, .injected_frame = 32, .c_call = 32},
    .exception = EXCEPTION_LAYOUT_64,
    .core = {{NIP, SLOTS}, .slot_count = 48, .thread_pointer_slot = THREAD_POINTER, .uid_size = 4},
    .sigcontext = {NIP, SLOTS},
    /* The vDSO's is `addi r1, r1, 128; li r0, 172; sc`. qemu's lacks the first instruction. */
    .trampolines = {{{"\x80\0\x21\x38\xac\0\0\x38\x02\0\0\x44", 12}, KERNEL_GAP + MCONTEXT, -1},
                    {{"\xac\0\0\x38\x02\0\0\x44", 8}, QEMU_GAP + MCONTEXT, QEMU_SIGINFO}},
    .find_siginfo = find_siginfo,
    .syscall = {{{"\x02\0\0\x44", 4}, {"\x01\0\0\x44", 4}},
                R0,
                {R3, R3 + 1, R3 + 2, R3 + 3, R3 + 4},
                -1,
                &BLOCKING,
                .sending = {37, 208, 250, 174, 177, 322},
                .exit = 1,
                .entry_state = interrupted_call},
    .aborts_by_null_store = true,
    .relocations = {R_PPC64_COPY, R_PPC64_GLOB_DAT, R_PPC64_JMP_SLOT},
    .toc = {0x8000, TOC},
    .instruction_alignment = 4,
    .transfer_lengths = {4},
    RISC_DECODER(meaning_of),
};
