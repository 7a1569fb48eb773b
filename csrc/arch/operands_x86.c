/* In AT&T order, where the destination comes last. Capstone 4 marks many destinations as read, such
 * as that of `movups`, so the position decides. */
#include <capstone/capstone.h>

#include "arch/operands.h"
#include "arch/x86_accesses.h"
#include "base/cleanup.h"
#include "base/text.h"

enum { RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R11 = 11 };

/* Of the whole register that this is a part of. */
static int8_t number_of(unsigned name)
{
    static const uint16_t parts[][5] = {
        [RAX] = {X86_REG_RAX, X86_REG_EAX, X86_REG_AX, X86_REG_AL, X86_REG_AH},
        [RDX] = {X86_REG_RDX, X86_REG_EDX, X86_REG_DX, X86_REG_DL, X86_REG_DH},
        [RCX] = {X86_REG_RCX, X86_REG_ECX, X86_REG_CX, X86_REG_CL, X86_REG_CH},
        [RBX] = {X86_REG_RBX, X86_REG_EBX, X86_REG_BX, X86_REG_BL, X86_REG_BH},
        [RSI] = {X86_REG_RSI, X86_REG_ESI, X86_REG_SI, X86_REG_SIL},
        [RDI] = {X86_REG_RDI, X86_REG_EDI, X86_REG_DI, X86_REG_DIL},
        [RBP] = {X86_REG_RBP, X86_REG_EBP, X86_REG_BP, X86_REG_BPL},
        [RSP] = {X86_REG_RSP, X86_REG_ESP, X86_REG_SP, X86_REG_SPL},
    };
    static const uint16_t eighths[] = {X86_REG_R8, X86_REG_R8D, X86_REG_R8W, X86_REG_R8B};
    for (size_t i = 0; i < COUNT_OF(eighths); i++) {
        if (name - eighths[i] < 8)
            return (int8_t)(R8 + name - eighths[i]);
    }
    for (size_t number = 0; name && number < COUNT_OF(parts); number++) {
        for (size_t i = 0; i < COUNT_OF(parts[0]); i++) {
            if (parts[number][i] == name)
                return (int8_t)number;
        }
    }
    return NO_OPERAND;
}

static int8_t register_of(const cs_x86_op *operand)
{
    return (int8_t)(operand->type == X86_OP_REG ? number_of(operand->reg) : NO_OPERAND);
}

/* False for thread-local storage, and for a gather's vector of indices. */
static bool read_address(const cs_insn *instruction, const x86_op_mem *memory, Sum *sum)
{
    *sum = (Sum){number_of(memory->base), number_of(memory->index), .scale = memory->scale,
                 .displacement = memory->disp, .is_address = memory->base == X86_REG_RIP};
    if (sum->is_address)
        sum->displacement = (int64_t)(instruction->address + instruction->size + memory->disp);
    return memory->segment != X86_REG_FS && memory->segment != X86_REG_GS &&
           instruction->detail->x86.addr_size == 8 && (!memory->index || sum->index != NO_OPERAND);
}

/* Whether the mnemonic, after any `rep` or `lock`, starts with one of the words. */
static bool has_stem(const cs_insn *instruction, const char *stems)
{
    const char *space = strrchr(instruction->mnemonic, ' ');
    for (size_t length; (length = strcspn(stems, " ")); stems += length + !!stems[length]) {
        if (strncmp(space ? space + 1 : instruction->mnemonic, stems, length) == 0)
            return true;
    }
    return false;
}

/* An AVX-512 mask follows it, as in `vmovdqu8 %ymm16,(%rax){%k1}`. */
static const cs_x86_op *destination_operand(const cs_insn *instruction)
{
    const cs_x86 *x86 = &instruction->detail->x86;
    const cs_x86_op *last = x86->operands + (x86->op_count ?: 1) - 1;
    return last - (x86->op_count > 2 && last->type == X86_OP_REG &&
                   strstr(instruction->op_str, "{%k") && last->reg - X86_REG_K0 < 8U);
}

static bool only_reads(const cs_insn *instruction)
{
    const cs_x86 *x86 = &instruction->detail->x86;
    switch (instruction->id) {
    case X86_INS_CMP:
    case X86_INS_TEST:
    case X86_INS_BT:
    case X86_INS_PUSH:
    case X86_INS_CALL:
    case X86_INS_JMP:
    case X86_INS_MUL:
    case X86_INS_DIV:
    case X86_INS_IDIV:
        return true;
    case X86_INS_IMUL:
        return x86->op_count == 1;
    default:
        if (has_stem(instruction, "f")) /* x87 */
            return !has_stem(instruction, "fst fist fnst fbstp fsave fnsave fxsave");
        return has_stem(instruction, "cmps scas outs xrstor ldmxcsr vldmxcsr clflush clwb ver "
                                     "lcall ljmp") ||
               (x86->op_count == 1 && has_stem(instruction, "lods"));
    }
}

static uint32_t changed_by(const cs_insn *instruction)
{
    const cs_detail *detail = instruction->detail;
    unsigned id = instruction->id;
    bool exchanges = id == X86_INS_XCHG || id == X86_INS_XADD || id == X86_INS_MULX;
    uint32_t changed = id == X86_INS_SYSCALL   ? 1U << RAX | 1U << RCX | 1U << R11
                       : id == X86_INS_CMPXCHG ? 1U << RAX
                                               : 0;
    for (size_t i = 0; i < detail->regs_write_count; i++)
        changed |= register_bit(number_of(detail->regs_write[i]));
    for (size_t i = 0; i < detail->x86.op_count && !only_reads(instruction); i++) {
        if (exchanges || i + 1 == detail->x86.op_count)
            changed |= register_bit(register_of(&detail->x86.operands[i]));
    }
    return changed;
}

static void read_move(const cs_x86_op *from, const cs_x86_op *to, Operation *operation)
{
    bool is_whole = to->size >= 4; /* `mov %al,%bl` keeps the rest of rbx */
    operation->data[0] = register_of(to->type == X86_OP_MEM ? from : to);
    if (operation->accesses) {
        operation->effect = operation->writes ? DOES_STORE : is_whole ? DOES_LOAD : DOES_OTHER;
    } else if (is_whole && to->type == X86_OP_REG &&
               (from->type == X86_OP_IMM || (register_of(from) != NO_OPERAND && from->size >= 4))) {
        operation->effect = DOES_COMPUTE;
        operation->sum = sum_of(register_of(from), from->type == X86_OP_IMM ? from->imm : 0);
        operation->is_narrow |= from->type == X86_OP_REG && from->size < 8;
    }
}

static bool read_arithmetic(const cs_insn *instruction, int8_t target, Sum *sum)
{
    const cs_x86 *x86 = &instruction->detail->x86;
    const cs_x86_op *first = x86->operands;
    bool is_constant = first->type == X86_OP_IMM;
    int64_t constant = is_constant ? sign_extend((uint64_t)first->imm, 32) : 0;
    switch (instruction->id) {
    case X86_INS_INC:
    case X86_INS_DEC:
        *sum = sum_of(target, instruction->id == X86_INS_INC ? 1 : -1);
        return true;
    case X86_INS_ADD:
        *sum = (Sum){target, register_of(first), .scale = 1, .displacement = constant};
        return true;
    case X86_INS_SUB:
        *sum = (Sum){target, register_of(first), .scale = -1, .displacement = -constant};
        return true;
    case X86_INS_SHL:
        *sum = (Sum){NO_OPERAND, target, .scale = 1LL << (constant & 31)};
        return is_constant && constant < 32;
    case X86_INS_IMUL:
        *sum = (Sum){NO_OPERAND, register_of(&first[1]), .scale = constant};
        return is_constant && x86->op_count == 3;
    default:
        return false;
    }
}

static void read_operands(const cs_insn *instruction, Operation *operation)
{
    const cs_x86 *x86 = &instruction->detail->x86;
    const cs_x86_op *first = x86->operands, *last = destination_operand(instruction);
    unsigned id = instruction->id;
    if (id == X86_INS_NOP || strncmp(instruction->mnemonic, "prefetch", 8) == 0) {
        operation->effect = DOES_NOTHING;
        return;
    }
    operation->changed = changed_by(instruction);
    operation->repeats = starts_with(instruction->mnemonic, "rep");
    bool has_memory = false;
    for (const cs_x86_op *each = first; each < first + x86->op_count; each++) {
        if (each->type != X86_OP_MEM)
            continue;
        has_memory = true;
        operation->accesses = read_address(instruction, &each->mem, &operation->sum);
        operation->writes = id == X86_INS_XCHG || (each == last && !only_reads(instruction));
        operation->size = each->size;
    }
    int8_t target = (int8_t)(x86->op_count ? register_of(last) : NO_OPERAND);
    operation->is_narrow = target != NO_OPERAND && last->size < 8;
    operation->is_signed = id == X86_INS_MOVSX || id == X86_INS_MOVSXD;
    if (id == X86_INS_MOV || id == X86_INS_MOVABS || id == X86_INS_MOVZX || operation->is_signed) {
        if (operation->accesses || !has_memory)
            read_move(first, last, operation);
    } else if (id == X86_INS_CDQE) {
        *operation = (Operation){DOES_COMPUTE,
                                 {RAX, NO_OPERAND},
                                 sum_of(RAX, 0),
                                 .is_narrow = true,
                                 .changed = 1U << RAX};
    } else if ((id == X86_INS_CALL || id == X86_INS_JMP) && !has_memory) {
        operation->sum = sum_of(target, 0);
    } else if (target != NO_OPERAND && last->size >= 4 &&
               (id == X86_INS_LEA
                    ? operation->accesses
                    : !has_memory && read_arithmetic(instruction, target, &operation->sum))) {
        operation->effect = DOES_COMPUTE;
        operation->data[0] = target;
    }
    operation->accesses &= id != X86_INS_LEA;
}

const OperandReader X86_64_OPERANDS = {
    .architecture = CS_ARCH_X86,
    .mode = CS_MODE_64,
    .syntax = CS_OPT_SYNTAX_ATT, /* the other sorts a global table, without a lock */
    .read = read_operands,
    .results = 1U << RAX | 1U << RDX,
    .changed_by_unknown = x86_64_changed_by_unknown,
};
