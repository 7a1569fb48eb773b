#include "arch/aarch64_extensions.h"
#include "arch/risc.h"

#ifndef NT_ARM_PAC_MASK /* glibc 2.28 lacks it */
#define NT_ARM_PAC_MASK 0x406
#endif

enum { FP = 29, LR = 30, SP = 31 };

/* The result of adr or adrp. */
static uint64_t address_from_pc(uint32_t bits, uint64_t pc)
{
    enum { PAGE = 4096 };
    uint64_t amount = (uint64_t)(signed_field(bits, 5, 19) * 4 + field(bits, 29, 2));
    return bits >> 31 ? (pc / PAGE + amount) * PAGE : pc + amount;
}

/* Of two whole registers. */
static bool is_move(uint32_t bits)
{
    return (bits & 0xffe0ffe0) == 0xaa0003e0;
}

/* False unless it is a 64-bit add or sub of an immediate. */
static bool adds_immediate(uint32_t bits, int64_t *amount)
{
    *amount =
        ((int64_t)field(bits, 10, 12) << (field(bits, 22, 1) * 12)) * (field(bits, 30, 1) ? -1 : 1);
    return (bits & 0xbf800000) == 0x91000000;
}

/* adrp x16; ldr x17, [x16, #offset]; add x16, x16, #offset; br x17 */
static bool find_plt_stub(uint32_t adrp, Reader rest, uint64_t address, Instruction *found)
{
    uint32_t load = (uint32_t)read_uint(&rest, 4), add = (uint32_t)read_uint(&rest, 4);
    if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211 ||
        (add & 0xffc003ff) != 0x91000210)
        return false;
    found->transfer = JUMPS;
    found->slot = address_from_pc(adrp, address) + field(load, 10, 12) * 8;
    return true;
}

static void find_transfer(uint32_t bits, uint64_t address, Instruction *found)
{
    int64_t words = 0;
    if ((bits & 0x7c000000) == 0x14000000) { /* b, bl */
        found->transfer = bits >> 31 ? CALLS : JUMPS;
        words = signed_field(bits, 0, 26);
    } else if ((bits & 0xff000000) == 0x54000000 || (bits & 0x7e000000) == 0x34000000) {
        found->transfer = BRANCHES; /* b.cond, cbz, cbnz */
        words = signed_field(bits, 5, 19);
    } else if ((bits & 0x7e000000) == 0x36000000) { /* tbz, tbnz */
        found->transfer = BRANCHES;
        words = signed_field(bits, 5, 14);
    }
    if (found->transfer != GOES_ON)
        found->target = address + (uint64_t)words * 4;
    else if ((bits & 0xfe9f0000) == 0xd61f0000) /* br, blr, ret, with or without authentication */
        found->transfer = (Transfer[]){JUMPS, CALLS, RETURNS, UNDECODABLE}[field(bits, 21, 2)];
    else if ((bits & 0xffe0001f) == 0xd4200000) /* brk */
        found->transfer = TRAPS;
    else if (bits >> 16 == 0) /* udf */
        found->transfer = UNDECODABLE;
}

static void note_register(unsigned number, bool loads, int64_t offset, Instruction *found)
{
    if (number == FP) {
        found->fp = loads ? RESTORED : SAVED;
        found->fp_offset = offset;
    } else if (number == LR) {
        found->link = loads ? RESTORED : SAVED;
        found->link_offset = offset;
    }
}

static void find_stack_access(uint32_t bits, Instruction *found)
{
    bool loads = field(bits, 22, 1), is_vector = field(bits, 26, 1);
    bool whole_register = !is_vector && bits >> 31;
    int64_t offset;
    bool writes_back, is_pair = (bits & 0x3a000000) == 0x28000000;
    if (is_pair) {
        offset = signed_field(bits, 15, 7) * (4 << (is_vector ? bits >> 30 : bits >> 31));
        writes_back = field(bits, 23, 1);
    } else if ((bits & 0x3b200400) == 0x38000400) { /* one register, indexed */
        offset = signed_field(bits, 12, 9);
        writes_back = true;
    } else if ((bits & 0xff800000) == 0xf9000000) { /* one register, unsigned offset */
        offset = field(bits, 10, 12) * 8;
        writes_back = false;
    } else {
        return;
    }
    if (writes_back) {
        found->amount = offset;
        offset = 0;
    }
    if (whole_register)
        note_register(field(bits, 0, 5), loads, offset, found);
    if (whole_register && is_pair)
        note_register(field(bits, 10, 5), loads, offset + 8, found);
}

static void find_stack_effect(uint32_t bits, Instruction *found)
{
    unsigned to = field(bits, 0, 5), from = field(bits, 5, 5);
    int64_t amount;
    if (adds_immediate(bits, &amount) && (to == SP || (to == FP && from == SP))) {
        found->amount = amount;
        found->effect = to == FP     ? FP_FROM_SP
                        : from == SP ? SP_MOVES
                        : from == FP ? SP_FROM_FP
                                     : SP_LOST;
    } else if (to == SP &&
               ((bits & 0xbfe00000) == 0x8b200000 || (bits & 0xff800000) == 0x92000000)) {
        found->effect = SP_LOST; /* add or sub of a register; and */
    } else if (from == SP) {
        find_stack_access(bits, found);
    }
}

static Instruction decode(const Arch *arch, Reader code, uint64_t address)
{
    uint32_t bits = (uint32_t)read_uint(&code, 4);
    Instruction found = {.length = 4};
    if (find_plt_stub(bits, code, address, &found))
        return found;
    find_transfer(bits, address, &found);
    if (found.transfer == GOES_ON)
        find_stack_effect(bits, &found);
    return found;
}

/* The address that an ordinary load or store uses. */
static bool data_address(uint32_t bits, const uint64_t *values, uint64_t *address)
{
    bool is_vector = field(bits, 26, 1);
    unsigned size = bits >> 30, scale = is_vector && field(bits, 23, 1) ? 4 : size;
    int64_t offset = 0;
    if ((bits & 0x3b000000) == 0x39000000) { /* unsigned offset */
        offset = (int64_t)field(bits, 10, 12) << scale;
    } else if ((bits & 0x3b200000) == 0x38000000) { /* unscaled, or indexed before or after */
        offset = field(bits, 10, 2) == 1 ? 0 : signed_field(bits, 12, 9);
    } else if ((bits & 0x3b200c00) == 0x38200800) { /* register offset */
        unsigned number = field(bits, 16, 5);
        uint64_t index = number == SP ? 0 : values[number];
        if (!field(bits, 13, 1))
            index = field(bits, 15, 1) ? (uint64_t)sign_extend(index, 32) : (uint32_t)index;
        offset = (int64_t)(index << (field(bits, 12, 1) * scale));
    } else if ((bits & 0x3a000000) == 0x28000000) { /* pair */
        offset = field(bits, 23, 2) == 1
                     ? 0
                     : signed_field(bits, 15, 7) * (4 << (is_vector ? size : size >> 1));
    } else if ((bits & 0x3f000000) != 0x08000000 && (bits & 0x3f200c00) != 0x38200000) {
        return false; /* neither exclusive nor atomic, which use the base alone */
    }
    *address = values[field(bits, 5, 5)] + (uint64_t)offset;
    return true;
}

static Accesses accesses(const Arch *arch, Reader code, const Registers *registers)
{
    uint32_t bits = (uint32_t)read_uint(&code, 4);
    bool is_load_or_store = (bits & 0x0a000000) == 0x08000000;
    /* SVE, and the instructions for caches, have addresses too. */
    bool is_other_access = field(bits, 25, 4) == 2 || (bits & 0xfff80000) == 0xd5080000;
    Accesses found = {.is_decoded = !code.failed, .is_float = field(bits, 25, 3) == 7};
    Access *access = found.items;
    found.count =
        registers && found.is_decoded && data_address(bits, registers->value, &access->address);
    found.lists_all = found.is_decoded && (found.count || !(is_load_or_store || is_other_access));
    if (!found.count)
        return found;
    bool is_exclusive = (bits & 0x3f000000) == 0x08000000;
    bool is_atomic = (bits & 0x3f200c00) == 0x38200000;
    bool is_single = (bits & 0x38000000) == 0x38000000;
    bool extends_sign = is_single && !field(bits, 26, 1) && field(bits, 23, 1);
    bool is_cas = (bits & 0x3fa07c00) == 0x08a07c00 || (bits & 0xbfa07c00) == 0x08207c00;
    access->reads = is_atomic && field(bits, 12, 4) == 12; /* ldapr */
    access->writes = is_atomic ? !access->reads : is_cas || (!field(bits, 22, 1) && !extends_sign);
    access->base = (uint8_t)field(bits, 5, 5);
    access->has_base = (bits & 0x3b200c00) != 0x38200800;
    access->by_sp = access->has_base && access->base == SP;
    access->alignment = is_exclusive || is_atomic ? (uint8_t)(1 << (bits >> 30)) : 0;
    return found;
}

/* As a data operand, the number of sp means zero. */
static uint64_t data_register(const Machine *machine, unsigned number)
{
    return number == SP ? 0 : machine->value[number];
}

static void load_or_store(Machine *machine, bool loads, unsigned number, uint64_t address,
                          size_t size)
{
    if (!loads)
        machine_store(machine, address, size, data_register(machine, number));
    else if (number != SP)
        machine->value[number] = machine_load(machine, address, size);
}

/* ldr, str, ldp and stp of general registers, without sign extension. False for any other. */
static bool access_memory(Machine *machine, uint32_t bits)
{
    bool is_pair = (bits & 0xfe000000) == 0xa8000000;
    bool is_unscaled = (bits & 0x3fa00000) == 0x38000000;
    uint64_t address;
    if (!(is_pair || is_unscaled || (bits & 0x3f800000) == 0x39000000) ||
        !data_address(bits, machine->value, &address))
        return false;
    bool loads = bits >> 22 & 1;
    load_or_store(machine, loads, bits & 31, address, is_pair ? 8 : 1U << (bits >> 30));
    if (is_pair)
        load_or_store(machine, loads, bits >> 10 & 31, address + 8, 8);
    if (is_pair && (bits >> 23 & 1))
        machine->value[bits >> 5 & 31] += (uint64_t)signed_field(bits, 15, 7) * 8;
    else if (is_unscaled && (bits >> 10 & 1))
        machine->value[bits >> 5 & 31] += (uint64_t)signed_field(bits, 12, 9);
    return true;
}

static bool condition_holds(const Machine *machine, unsigned condition)
{
    enum { ALWAYS = 7 };
    bool at_least = machine->negative == machine->overflow;
    const bool holds[] = {machine->zero,
                          !machine->carry,
                          machine->negative,
                          machine->overflow,
                          !machine->carry && !machine->zero,
                          at_least,
                          at_least && !machine->zero,
                          true};
    return condition / 2 == ALWAYS || holds[condition / 2] != (condition & 1);
}

/* cmp, csel, movz, and add or sub of a register. False for any other. */
static bool compute(Machine *machine, uint32_t bits)
{
    unsigned width = bits >> 31 ? 64 : 32, target = field(bits, 0, 5), first = field(bits, 5, 5);
    uint64_t a = data_register(machine, first), b = data_register(machine, field(bits, 16, 5));
    uint64_t result;
    bool subtracts = field(bits, 30, 1);
    if ((bits & 0x7fe00000) == 0x52800000) /* movz */
        result = field(bits, 5, 16);
    else if ((bits & 0x7fe00c00) == 0x1a800000) /* csel */
        result = condition_holds(machine, field(bits, 12, 4)) ? a : b;
    else if ((bits & 0x3fe00000) == 0x0b000000)
        result = a + (subtracts ? -b : b) * (1ULL << field(bits, 10, 6));
    else if ((bits & 0x7fe0fc00) == 0x6b000000) /* cmp and subs of a register */
        result = machine_add(machine, a, b, true, width);
    else if ((bits & 0x7fc00000) == 0x71000000) /* or of an immediate */
        result = machine_add(machine, machine->value[first], field(bits, 10, 12), true, width);
    else
        return false;
    if (target != SP)
        machine->value[target] = width == 64 ? result : (uint32_t)result;
    return true;
}

static void transfer(Machine *machine, uint32_t bits, const Instruction *instruction)
{
    uint64_t target = instruction->target, tested = data_register(machine, bits & 31);
    if (instruction->slot)
        target = machine_load(machine, instruction->slot, 8);
    else if (!target) /* retaa and retab name no register */
        target = machine->value[(bits & 0xfffffbff) == 0xd65f0bff ? LR : bits >> 5 & 31];
    if ((bits & 0x7e000000) == 0x36000000) /* tbz, tbnz */
        tested &= 1ULL << ((bits >> 19 & 31) | bits >> 31 << 5);
    else if (!(bits >> 31))
        tested = (uint32_t)tested;
    bool is_taken = bits >> 24 == 0x54 ? condition_holds(machine, bits & 15) /* b.cond */
                                       : (tested != 0) == (bits >> 24 & 1);
    if (instruction->transfer == CALLS)
        machine->value[LR] = machine->pc;
    if (instruction->transfer != BRANCHES || is_taken)
        machine->pc = target;
}

static void emulate(const Arch *arch, Machine *machine, Reader code, const Instruction *instruction)
{
    uint32_t bits = (uint32_t)read_uint(&code, 4);
    uint64_t *target = &machine->value[bits & 31], pc = machine->pc;
    int64_t amount;
    machine->pc += 4;
    if (instruction->transfer != GOES_ON)
        transfer(machine, bits, instruction);
    else if ((bits & 0x1f000000) == 0x10000000) /* adr, adrp */
        *target = address_from_pc(bits, pc);
    else if (adds_immediate(bits, &amount))
        *target = machine->value[field(bits, 5, 5)] + (uint64_t)amount;
    else if (is_move(bits))
        *target = data_register(machine, field(bits, 16, 5));
    else if ((bits & 0xfffff01f) != 0xd503201f) /* hints: nop, bti, paciasp and so on */
        machine->failed |= !compute(machine, bits) && !access_memory(machine, bits);
}

static bool track_constants(const Arch *arch, Reader code, uint64_t address, Constant *registers)
{
    uint32_t bits = (uint32_t)read_uint(&code, 4);
    Constant source = registers[field(bits, 5, 5)], result = {0};
    uint64_t base = source.is_loaded ? 0 : source.value, immediate = field(bits, 10, 12);
    if ((bits & 0x9f000000) == 0x90000000) /* adrp */
        result.value = address_from_pc(bits, address);
    else if ((bits & 0xffc00000) == 0x91000000 && base) /* add */
        result.value = base + immediate;
    else if ((bits & 0xffc00000) == 0xf9400000 && base) /* ldr */
        result = (Constant){base + immediate * 8, true};
    else if ((bits & 0x7fe00000) == 0x52800000) /* movz */
        result.value = field(bits, 5, 16);
    else if (is_move(bits))
        result = registers[field(bits, 16, 5)];
    else if ((bits & 0x3a400000) == 0x28400000) /* ldp */
        return false;
    registers[field(bits, 0, 5)] = result;
    return true;
}

/* clang's is `brk #0x5500 + NUMBER`. */
static int failed_check(const Arch *arch, Reader code)
{
    uint32_t bits = (uint32_t)read_uint(&code, 4);
    return (bits & 0xffffe01f) == 0xd42aa000 ? (int)field(bits, 5, 8) : -1;
}

static const Trampoline *signal_frame_at(const Arch *arch, Memory memory, uint64_t sp)
{
    enum { FIRST_RECORD = 592, VECTOR_RECORD_MAGIC = 0x46508001 };
    return (uint32_t)memory.word_at(memory.context, sp + FIRST_RECORD) == VECTOR_RECORD_MAGIC
               ? arch->trampolines
               : NULL;
}

/* There is no trap number, so nothing says which signal the address belongs to. */
static Signal fault_signal(uint64_t trap, uint64_t address, uint64_t pc)
{
    return (Signal){0, true, FAULT_CODE_UNKNOWN, .address = address};
}

const Arch ARCH_AARCH64 = {
    .name = "aarch64",
    .multiarch = "aarch64-linux-gnu",
    .machine = EM_AARCH64,
    .word = 8,
    .code_mask = ((uint64_t)1 << 48) - 1,
    .register_count = 32,
    .sp = SP,
    .fp = FP,
    .result = 0,
    .callee_saved = 0x7ffU << 19,
    .go.injected_frame = 16,
    .link = LR,
    .arguments = {0, 1, 2, 3},
    .keeps_frame_records = true,
    .record_may_be_lowest = true, /* with gcc; clang puts it at the top */
    .tls_above_pointer = true,
    .exception = EXCEPTION_LAYOUT_64,
    .core = {{.pc = 32},
             .slot_count = 34,
             .uid_size = 4,
             .tls_note = {NT_ARM_TLS, .size = 8},
             .signature_note = NT_ARM_PAC_MASK},
    /* The second is Breakpad's older context, which has the registers in the same place. */
    .minidump = {{12, 0x8003}, {.pc = 33, .first = 1}},
    .sigcontext = {.pc = 32},
    .trampolines = {{{"\x68\x11\x80\xd2\x01\0\0\xd4", 8}, .context = 312, .siginfo = 0}},
    .signal_frame_at = signal_frame_at,
    .fault_slots = {.address = -1},
    .fault_signal = fault_signal,
    .syscall = {{{"\x01\0\0\xd4", 4}},
                8,
                {0, 1, 2, 3, 4},
                -1,
                &GENERIC_BLOCKING,
                .sending = GENERIC_SENDING},
    .aborts_by_null_store = true,
    .relocations = {R_AARCH64_COPY, R_AARCH64_GLOB_DAT, R_AARCH64_JUMP_SLOT},
    .instruction_alignment = 4,
    .transfer_lengths = {4},
    .decode = decode,
    .accesses = accesses,
    .operands = &AARCH64_OPERANDS,
    .emulate = emulate,
    .extension = aarch64_extension,
    .failed_check = failed_check,
    .track_constants = track_constants,
};
