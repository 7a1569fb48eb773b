#include "unwind/access.h"
#include "unwind/instruction.h"

enum { FP = 29, LR = 30, SP = 31 };

static uint32_t field(uint32_t bits, unsigned low, unsigned width)
{
    return bits >> low & ((1U << width) - 1);
}

static int64_t signed_field(uint32_t bits, unsigned low, unsigned width)
{
    return sign_extend(field(bits, low, width), width);
}

/* adrp x16; ldr x17, [x16, #offset]; add x16, x16, #offset; br x17 */
static bool find_plt_stub(uint32_t adrp, Reader rest, uint64_t address, Instruction *found)
{
    uint32_t load = (uint32_t)read_uint(&rest, 4), add = (uint32_t)read_uint(&rest, 4);
    if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211 ||
        (add & 0xffc003ff) != 0x91000210)
        return false;
    int64_t pages = signed_field(adrp, 5, 19) * 4 + field(adrp, 29, 2);
    found->transfer = JUMPS;
    found->slot = address / 4096 * 4096 + (uint64_t)pages * 4096 + field(load, 10, 12) * 8;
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
    if ((bits & 0xbf800000) == 0x91000000 && (to == SP || (to == FP && from == SP))) {
        int64_t amount = (int64_t)field(bits, 10, 12) << (field(bits, 22, 1) * 12); /* add, sub */
        found->amount = field(bits, 30, 1) ? -amount : amount;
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

Instruction decode_aarch64(Reader code, uint64_t address)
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

bool aarch64_data_address(Reader code, const Registers *registers, uint64_t *address)
{
    uint32_t bits = (uint32_t)read_uint(&code, 4);
    bool is_vector = field(bits, 26, 1);
    unsigned size = bits >> 30, scale = is_vector && field(bits, 23, 1) ? 4 : size;
    int64_t offset = 0;
    if ((bits & 0x3b000000) == 0x39000000) { /* unsigned offset */
        offset = (int64_t)field(bits, 10, 12) << scale;
    } else if ((bits & 0x3b200000) == 0x38000000) { /* unscaled, or indexed before or after */
        offset = field(bits, 10, 2) == 1 ? 0 : signed_field(bits, 12, 9);
    } else if ((bits & 0x3b200c00) == 0x38200800) { /* register offset */
        unsigned number = field(bits, 16, 5);
        uint64_t index = number == SP ? 0 : registers->value[number];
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
    *address = registers->value[field(bits, 5, 5)] + (uint64_t)offset;
    return true;
}

Accesses aarch64_accesses(Reader code, const Registers *registers)
{
    Reader again = code;
    uint32_t bits = (uint32_t)read_uint(&code, 4);
    bool is_load_or_store = (bits & 0x0a000000) == 0x08000000;
    /* SVE, and the instructions for caches, have addresses too. */
    bool is_other_access = field(bits, 25, 4) == 2 || (bits & 0xfff80000) == 0xd5080000;
    Accesses found = {.is_decoded = !code.failed, .is_float = field(bits, 25, 3) == 7};
    Access *access = found.items;
    found.count =
        registers && found.is_decoded && aarch64_data_address(again, registers, &access->address);
    found.lists_all = found.is_decoded && (found.count || !(is_load_or_store || is_other_access));
    if (!found.count)
        return found;
    bool is_exclusive = (bits & 0x3f000000) == 0x08000000;
    bool is_atomic = (bits & 0x3f200c00) == 0x38200000;
    bool is_single = (bits & 0x38000000) == 0x38000000;
    bool extends_sign = is_single && !field(bits, 26, 1) && field(bits, 23, 1);
    access->writes = !field(bits, 22, 1) && !extends_sign && !is_atomic;
    access->by_sp = field(bits, 5, 5) == SP && (bits & 0x3b200c00) != 0x38200800;
    access->alignment = is_exclusive || is_atomic ? (uint8_t)(1 << (bits >> 30)) : 0;
    return found;
}
