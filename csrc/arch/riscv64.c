#include "arch/risc.h"

enum { ZERO, RA, SP, TP = 4, T0, FP = 8, A0 = 10, A7 = 17, T3 = 28 };
enum { LOAD = 0x03, AUIPC = 0x17, JALR = 0x67 };

/* A core has the pc where x0 would be, so x0 must never be read as a register. */
static Sum offset_from(unsigned base, int64_t offset)
{
    return sum_of(base == ZERO ? NO_OPERAND : (int)base, offset);
}

static Meaning set_to(unsigned target, Sum sum)
{
    return target == ZERO ? means_change(0) : means_sum(target, sum);
}

static Meaning added(unsigned target, unsigned first, unsigned second)
{
    return set_to(target,
                  first && second ? indexed_sum(first, second, 1) : offset_from(first | second, 0));
}

/* `size` is 0 for a floating-point register. */
static Meaning access_of(bool loads, unsigned data, Sum address, unsigned size)
{
    return size && data != ZERO ? means_access(loads, 1U << data, address, size)
                                : means_odd_access(loads, 0, address);
}

/* With -msave-restore, `jal t0` runs a shared prologue, which moves sp by an unknown amount. */
static Meaning jump(unsigned link, uint64_t target)
{
    return link == T0 ? means_change(1U << SP) : means_transfer(link == RA ? CALLS : JUMPS, target);
}

static Meaning jump_through(unsigned link, unsigned base)
{
    return means_indirect(link == RA ? CALLS : link == ZERO && base == RA ? RETURNS : JUMPS, base);
}

/* Immediates are stored with their bits in a scrambled order. `order` gives the place of each,
 * from bit `high` of the instruction downwards, with '.' for a bit that is no part of it. */
static uint32_t unscramble(uint32_t bits, unsigned high, const char *order)
{
    uint32_t value = 0;
    for (; *order; order++, high--) {
        if (*order != '.')
            value |= field(bits, high, 1) << (*order <= '9' ? *order - '0' : *order - 'a' + 10);
    }
    return value;
}

static Meaning compressed_access(uint32_t bits)
{
    unsigned operation = field(bits, 13, 3), size = (unsigned[]){0, 0, 4, 8}[operation % 4];
    bool loads = operation < 4, is_word = size == 4;
    unsigned data = 8 + field(bits, 2, 3);
    Sum address =
        sum_of(8 + (int)field(bits, 7, 3), unscramble(bits, 12, is_word ? "543...26" : "543...76"));
    if (field(bits, 0, 2)) {
        data = field(bits, loads ? 7 : 2, 5);
        address = sum_of(SP, loads ? unscramble(bits, 12, is_word ? "5.....43276" : "5.....43876")
                                   : unscramble(bits, 12, is_word ? "543276" : "543876"));
    }
    return loads && is_word ? means_odd_access(true, 1U << data, address)
                            : access_of(loads, data, address, size);
}

static Meaning compressed_immediate(uint32_t bits, uint64_t pc)
{
    unsigned target = field(bits, 7, 5);
    int64_t constant = sign_extend(unscramble(bits, 12, "5.....43210"), 6);
    switch (field(bits, 13, 3)) {
    case 0:
        return set_to(target, offset_from(target, constant));
    case 1: /* addiw */
        return means_change(1U << target);
    case 2:
        return set_to(target, offset_from(ZERO, constant));
    case 3:
        return target == SP
                   ? set_to(SP, sum_of(SP, sign_extend(unscramble(bits, 12, "9.....46875"), 10)))
                   : set_to(target, offset_from(ZERO, constant * 4096));
    case 4:
        return means_change(1U << (8 + field(bits, 7, 3)));
    case 5:
        return jump(ZERO, pc + (uint64_t)sign_extend(unscramble(bits, 12, "b498a673215"), 12));
    default:
        return means_transfer(BRANCHES,
                              pc + (uint64_t)sign_extend(unscramble(bits, 12, "843...76215"), 9));
    }
}

static Meaning compressed(uint32_t bits, uint64_t pc)
{
    unsigned quadrant = field(bits, 0, 2), operation = field(bits, 13, 3);
    unsigned first = field(bits, 7, 5), second = field(bits, 2, 5);
    bool high = field(bits, 12, 1);
    if (!bits || bits == 0x9002) /* unimp, ebreak */
        return means_transfer(TRAPS, 0);
    if (quadrant == 1)
        return compressed_immediate(bits, pc);
    if (operation % 4)
        return compressed_access(bits);
    if (quadrant == 0)
        return operation
                   ? (Meaning){MEANS_UNKNOWN}
                   : set_to(8 + field(bits, 2, 3), sum_of(SP, unscramble(bits, 12, "54987623")));
    if (!operation) /* slli */
        return means_change(1U << first);
    return second ? added(first, high ? first : ZERO, second) : jump_through(high, first);
}

/* auipc starts a far call or jump, or a PLT stub: `auipc t3, a; ld t3, b(t3); jalr t1, t3`. */
static Meaning from_pc(unsigned target, uint64_t address, Reader rest)
{
    uint32_t next = (uint32_t)read_uint(&rest, 4), third = (uint32_t)read_uint(&rest, 4);
    uint64_t sum = address + (uint64_t)signed_field(next, 20, 12);
    Meaning meaning = set_to(target, sum_of(NO_OPERAND, (int64_t)address));
    if (field(next, 15, 5) == target && field(next, 0, 7) == JALR) {
        meaning = jump(field(next, 7, 5), sum);
        meaning.flow.length = 8;
    } else if (target == T3 && field(next, 0, 20) == 0xe3e03 && third == 0x000e0367) {
        meaning = means_transfer(JUMPS, 0);
        meaning.flow.slot = sum;
    }
    return meaning;
}

static Meaning whole(uint32_t bits, Reader rest, uint64_t pc)
{
    unsigned target = field(bits, 7, 5), first = field(bits, 15, 5), second = field(bits, 20, 5);
    unsigned function = field(bits, 12, 3), size = 1U << function % 4;
    int64_t constant = signed_field(bits, 20, 12), upper = signed_field(bits, 12, 20) * 4096;
    Sum loaded = offset_from(first, constant);
    Sum stored = offset_from(first, signed_field(bits, 25, 7) * 32 + target);
    bool is_vector = function == 0 || function > 4;
    Meaning other = means_change(1U << target & ~1U);
    switch (field(bits, 0, 7)) {
    case LOAD:
        return function < 3 ? means_odd_access(true, other.changed, loaded)
                            : access_of(true, target, loaded, size);
    case 0x23:
        return access_of(false, second, stored, size);
    case 0x07:
        return means_odd_access(true, 0, is_vector ? offset_from(first, 0) : loaded);
    case 0x27:
        return means_odd_access(false, 0, is_vector ? offset_from(first, 0) : stored);
    case 0x2f: /* atomic; lr only reads */
        other = means_odd_access(bits >> 27 == 2, other.changed, offset_from(first, 0));
        other.alignment = (uint8_t)size;
        return other;
    case 0x13:
        return function ? other : set_to(target, loaded);
    case 0x33:
        return function || bits >> 25 ? other : added(target, first, second);
    case 0x37:
        return set_to(target, sum_of(NO_OPERAND, upper));
    case AUIPC:
        return from_pc(target, pc + (uint64_t)upper, rest);
    case 0x6f:
        return jump(target,
                    pc + (uint64_t)sign_extend(unscramble(bits, 31, "ka987654321bjihgfedc"), 21));
    case JALR:
        return jump_through(target, first);
    case 0x63:
        return means_transfer(
            BRANCHES,
            pc + (uint64_t)sign_extend(unscramble(bits, 31, "ca98765.............4321b"), 13));
    case 0x73: /* ebreak and unimp; ecall; the control registers */
        return bits == 0x00100073 || bits == 0xc0001073 ? means_transfer(TRAPS, 0)
               : function                               ? other
                                                        : means_change(1U << A0);
    case 0x53: /* only comparisons, conversions and moves write a general register */
        return (Meaning){MEANS_FLOAT,
                         .changed = bits >> 31 && !field(bits, 28, 1) ? other.changed : 0};
    case 0x43:
    case 0x47:
    case 0x4b:
    case 0x4f:
    case 0x57:
        return (Meaning){MEANS_FLOAT, .changed = other.changed & ~(1U << SP)};
    case 0x0f:
    case 0x1b:
    case 0x3b:
        return other;
    default:
        return means_transfer(UNDECODABLE, 0);
    }
}

static Meaning meaning_of(Reader code, uint64_t address)
{
    uint32_t bits = (uint32_t)read_uint(&code, 2);
    bool is_whole = bits % 4 == 3;
    bits |= is_whole ? (uint32_t)read_uint(&code, 2) << 16 : 0;
    Meaning meaning = code.failed ? means_transfer(UNDECODABLE, 0)
                      : is_whole  ? whole(bits, code, address)
                                  : compressed(bits, address);
    meaning.flow.length = meaning.flow.length ?: is_whole ? 4 : 2;
    return meaning;
}

const Arch ARCH_RISCV64 = {
    .name = "riscv64",
    .multiarch = "riscv64-linux-gnu",
    .machine = EM_RISCV,
    .word = 8,
    .code_mask = UINT64_MAX,
    .register_count = 32,
    .sp = SP,
    .fp = FP,
    .result = A0,
    .callee_saved = 3U << FP | 0x3ffU << 18,
    .link = RA,
    .arguments = {A0, A0 + 1, A0 + 2, A0 + 3},
    .call_alignment = 16,
    .lacks_frame_records = true,
    .argument_spill = 64,
    .tls_above_pointer = true,
    .dtv_slot = -2,
    .exception = EXCEPTION_LAYOUT_64,
    .core = {{.pc = 0}, .slot_count = 32, .thread_pointer_slot = TP, .uid_size = 4},
    .sigcontext = {.pc = 0},
    /* The kernel always writes a siginfo, and records nothing else of a fault. */
    .trampolines = {{{"\x93\x08\xb0\x08\x73\0\0\0", 8}, .context = 304, .siginfo = 0}},
    .syscall = {{{"\x73\0\0\0", 4}},
                A7,
                {A0, A0 + 1, A0 + 2, A0 + 3, A0 + 4},
                -1,
                &GENERIC_BLOCKING,
                .sending = GENERIC_SENDING,
                .exit = 93},
    .aborts_by_null_store = true,
    .relocations = {R_RISCV_COPY, R_RISCV_64, R_RISCV_JUMP_SLOT},
    .instruction_alignment = 2,
    .transfer_lengths = {8, 4, 2},
    RISC_DECODER(meaning_of),
};
