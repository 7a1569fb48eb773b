/* Capstone 4's marks of what is written are wrong for aliases such as `cmp` and `mov`, so the
 * mnemonic and the position decide. */
#include <capstone/capstone.h>

#include "arch/operands.h"
#include "base/text.h"

enum { FP = 29, LINK, SP };

static int8_t number_of(unsigned name)
{
    if (name - ARM64_REG_X0 < FP)
        return (int8_t)(name - ARM64_REG_X0);
    if (name - ARM64_REG_W0 < SP)
        return (int8_t)(name - ARM64_REG_W0);
    return (int8_t)(name == ARM64_REG_X29   ? FP
                    : name == ARM64_REG_X30 ? LINK
                    : name == ARM64_REG_SP  ? SP
                                            : NO_OPERAND);
}

static int8_t register_of(const cs_arm64_op *operand)
{
    return (int8_t)(operand->type == ARM64_OP_REG ? number_of(operand->reg) : NO_OPERAND);
}

/* 0 for a vector's elements. */
static uint8_t size_of(unsigned name)
{
    static const uint16_t firsts[] = {ARM64_REG_B0, ARM64_REG_H0, ARM64_REG_S0, ARM64_REG_D0,
                                      ARM64_REG_Q0};
    for (unsigned i = 0; i < sizeof firsts / sizeof *firsts; i++) {
        if (name - firsts[i] < 32)
            return (uint8_t)(1U << i);
    }
    if (name == ARM64_REG_WZR || name - ARM64_REG_W0 < SP)
        return 4;
    return name == ARM64_REG_XZR || number_of(name) != NO_OPERAND ? 8 : 0;
}

/* The shift and the extension that follow an index register. */
static bool read_scale(const cs_arm64_op *operand, Sum *sum)
{
    sum->scale = 1LL << (operand->shift.value & 31);
    sum->index_width = operand->ext == ARM64_EXT_SXTW   ? SIGNED_32_BIT_INDEX
                       : operand->ext == ARM64_EXT_UXTW ? UNSIGNED_32_BIT_INDEX
                                                        : WHOLE_INDEX;
    return operand->shift.type <= ARM64_SFT_LSL && operand->shift.value < 32;
}

static void read_access(const cs_insn *instruction, const cs_arm64_op *memory, Operation *operation)
{
    const cs_arm64 *arm = &instruction->detail->arm64;
    const cs_arm64_op *first = arm->operands;
    const char *mnemonic = instruction->mnemonic;
    operation->sum = (Sum){number_of(memory->mem.base), number_of(memory->mem.index),
                           .displacement = memory->mem.disp};
    read_scale(memory, &operation->sum);
    operation->accesses = starts_with(mnemonic, "ld") || starts_with(mnemonic, "st");
    operation->writes = starts_with(mnemonic, "st");
    /* An exclusive store's first operand takes its status. */
    bool has_status = starts_with(mnemonic, "stx") || starts_with(mnemonic, "stlx");
    const cs_arm64_op *data = first + has_status;
    operation->is_pair = memory - data == 2;
    operation->is_signed = starts_with(mnemonic, "ldrs") || starts_with(mnemonic, "ldurs");
    operation->size = ends_with(mnemonic, "b")    ? 1
                      : ends_with(mnemonic, "h")  ? 2
                      : ends_with(mnemonic, "sw") ? 4
                                                  : size_of(data->reg);
    operation->effect = !operation->accesses ? DOES_OTHER
                        : operation->writes  ? DOES_STORE
                                             : DOES_LOAD;
    operation->data[0] = register_of(data);
    operation->data[1] = (int8_t)(operation->is_pair ? register_of(data + 1) : NO_OPERAND);
    operation->changed = has_status ? register_bit(register_of(first)) : 0;
    for (const cs_arm64_op *each = data; !operation->writes && each < memory; each++)
        operation->changed |= register_bit(register_of(each));
    const cs_arm64_op *after = memory + 1 < first + arm->op_count ? memory + 1 : NULL;
    if (arm->writeback || after) {
        operation->changed |= register_bit(operation->sum.base);
        operation->step = !after ? memory->mem.disp : after->type == ARM64_OP_IMM ? after->imm : 0;
    }
}

static bool read_sum(const cs_insn *instruction, Sum *sum)
{
    const cs_arm64 *arm = &instruction->detail->arm64;
    const cs_arm64_op *source = &arm->operands[1], *last = &arm->operands[arm->op_count - 1];
    const char *mnemonic = instruction->mnemonic;
    bool is_constant = last->type == ARM64_OP_IMM;
    int64_t constant = is_constant ? (int64_t)((uint64_t)last->imm << (last->shift.value & 63)) : 0;
    int8_t from = register_of(source);
    if (in_word_list("mov movz sxtw adr adrp", mnemonic)) {
        *sum = sum_of(from, constant);
        sum->is_address = starts_with(mnemonic, "adr");
        return is_constant || from != NO_OPERAND;
    }
    if (same_text(mnemonic, "orr") && is_constant && from == NO_OPERAND) {
        *sum = sum_of(NO_OPERAND, constant);
        return true;
    }
    if (in_word_list("lsl sbfiz ubfiz", mnemonic) && arm->operands[2].type == ARM64_OP_IMM) {
        *sum = (Sum){NO_OPERAND, from, .scale = 1LL << (arm->operands[2].imm & 31)};
        return from != NO_OPERAND && arm->operands[2].imm < 32 &&
               (arm->op_count == 3 || last->imm == 32);
    }
    if (!in_word_list("add adds sub subs", mnemonic) || arm->op_count != 3)
        return false;
    *sum = (Sum){from, register_of(last), .scale = 1, .displacement = constant};
    if (!is_constant && (!read_scale(last, sum) || sum->index == NO_OPERAND))
        return false;
    if (mnemonic[0] == 's') {
        sum->scale = -sum->scale;
        sum->displacement = -sum->displacement;
    }
    return from != NO_OPERAND;
}

static void read_operands(const cs_insn *instruction, Operation *operation)
{
    const cs_arm64 *arm = &instruction->detail->arm64;
    const cs_arm64_op *first = arm->operands;
    const char *mnemonic = instruction->mnemonic;
    for (const cs_arm64_op *each = first; each < first + arm->op_count; each++) {
        if (each->type == ARM64_OP_MEM) {
            read_access(instruction, each, operation);
            return;
        }
    }
    int8_t target = (int8_t)(arm->op_count ? register_of(first) : NO_OPERAND);
    if (same_text(mnemonic, "nop")) {
        operation->effect = DOES_NOTHING;
    } else if (same_text(mnemonic, "svc")) {
        operation->changed = 1;
    } else if (in_word_list("br blr", mnemonic)) {
        operation->sum = sum_of(target, 0);
    } else if (target != NO_OPERAND &&
               !in_word_list("cmp cmn tst ccmp ccmn cbz cbnz tbz tbnz", mnemonic)) {
        operation->changed = register_bit(target);
        operation->data[0] = target;
        operation->is_narrow = size_of(first->reg) < 8 || same_text(mnemonic, "sxtw");
        if (arm->op_count >= 2 && read_sum(instruction, &operation->sum))
            operation->effect = DOES_COMPUTE;
    }
}

const OperandReader AARCH64_OPERANDS = {
    .architecture = CS_ARCH_ARM64,
    .mode = CS_MODE_ARM,
    .syntax = CS_OPT_SYNTAX_DEFAULT,
    .read = read_operands,
    .results = 1U << 0 | 1U << 1,
};
