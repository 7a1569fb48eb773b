#include "unwind/cfi.h"

#include <dwarf.h>

enum { EXPRESSION_STACK = 16 };

typedef struct {
    unsigned number; /* of the register that it gives */
    size_t length;
    const Dwarf_Op *ops;
} Rule;

struct FrameRules {
    Rule cfa, return_address; /* the latter is empty if the address stays in its register */
    bool is_signal_frame, is_outermost;
    uint32_t unchanged; /* registers */
    size_t count;
    Rule saved[];
};

static bool copy_rule(Rule *rule, unsigned number, const Dwarf_Op *ops, size_t length, Arena *arena)
{
    *rule = (Rule){number, length, arena_copy(arena, ops, length * sizeof *ops)};
    return rule->ops != NULL;
}

static const FrameRules *read_rules(Dwarf_Frame *frame, const Arch *arch, Arena *arena)
{
    FrameRules head = {0};
    Rule saved[REGISTER_COUNT];
    Dwarf_Op room[3], *ops;
    size_t length;
    int column = dwarf_frame_info(frame, NULL, NULL, &head.is_signal_frame);
    if (column < 0 || dwarf_frame_cfa(frame, &ops, &length) != 0 || !length ||
        !copy_rule(&head.cfa, 0, ops, length, arena) ||
        dwarf_frame_register(frame, column, room, &ops, &length) != 0 ||
        !copy_rule(&head.return_address, (unsigned)column, ops, length, arena))
        return NULL;
    head.is_outermost = !length && ops;
    for (unsigned number = 0; number < arch->register_count; number++) {
        if (dwarf_frame_register(frame, (int)number, room, &ops, &length) != 0)
            continue;
        /* Going by the ABI, not by libdw's defaults, which lose rbx. */
        if (!length)
            head.unchanged |= arch->callee_saved & 1U << number;
        else if (!copy_rule(&saved[head.count++], number, ops, length, arena))
            return NULL;
    }
    FrameRules *rules = arena_alloc(arena, sizeof head + head.count * sizeof *saved);
    if (rules) {
        *rules = head;
        memcpy(rules->saved, saved, head.count * sizeof *saved);
    }
    return rules;
}

typedef struct {
    Dwarf_Frame *frame;
    const Arch *arch;
    Arena *arena;
    const FrameRules *rules;
} Reading;

static void read_with_libdw(void *context)
{
    Reading *reading = context;
    reading->rules = read_rules(reading->frame, reading->arch, reading->arena);
}

const FrameRules *cfi_rules_at(Process *process, uint64_t address, Arena *arena)
{
    const Module *module = dump_module_at(process->dump, address);
    if (!module)
        return NULL;
    Binary *binary = process_binary_with_code(process, module);
    AUTO_FREE Dwarf_Frame *frame = binary_frame_at(binary, address - module->start);
    if (!frame) {
        binary_settle(binary, ARTIFACT_DEBUGINFO, process->progress);
        frame = binary_frame_at(binary, address - module->start);
    }
    Reading reading = {frame, process->dump->arch, arena};
    if (frame)
        binary_guard(binary, read_with_libdw, &reading);
    return reading.rules;
}

bool cfi_is_signal_frame(const FrameRules *rules)
{
    return rules->is_signal_frame;
}

bool cfi_has_no_frame(const Arch *arch, const FrameRules *rules)
{
    const Dwarf_Op *cfa = rules->cfa.ops;
    return rules->cfa.length == 1 && cfa->atom == DW_OP_bregx && cfa->number == arch->sp &&
           cfa->number2 == (arch->link < 0 ? arch->word : 0);
}

bool cfi_needs_register(const FrameRules *rules, unsigned number)
{
    const Dwarf_Op *cfa = rules->cfa.ops;
    return cfa->atom == DW_OP_bregx ? cfa->number == number : cfa->atom == DW_OP_breg0 + number;
}

bool cfi_save_offset(const Arch *arch, const FrameRules *rules, unsigned number, uint64_t *offset)
{
    for (const Rule *rule = rules->saved; rule < rules->saved + rules->count; rule++) {
        if (rule->number == number && rule->length == 2 && rule->ops[1].atom == DW_OP_plus_uconst) {
            *offset = rules->cfa.ops->number2 + rule->ops[1].number;
            return rules->cfa.length == 1 && cfi_needs_register(rules, arch->sp);
        }
    }
    return false;
}

static bool apply_operator(uint8_t atom, uint64_t a, uint64_t b, uint64_t *result)
{
    switch (atom) {
    case DW_OP_plus:
        return *result = a + b, true;
    case DW_OP_minus:
        return *result = a - b, true;
    case DW_OP_mul:
        return *result = a * b, true;
    case DW_OP_and:
        return *result = a & b, true;
    case DW_OP_or:
        return *result = a | b, true;
    case DW_OP_shl:
        return *result = a << (b & 63), true;
    case DW_OP_shr:
        return *result = a >> (b & 63), true;
    case DW_OP_ge:
        return *result = (int64_t)a >= (int64_t)b, true;
    case DW_OP_lt:
        return *result = (int64_t)a < (int64_t)b, true;
    default:
        return false;
    }
}

typedef struct {
    Dump *dump;
    const Registers *registers;
    unsigned pc_column; /* on x86, where the PLT's rules read it */
    uint64_t cfa;
} Frame;

static bool register_value(const Frame *frame, uint64_t number, uint64_t offset, uint64_t *value)
{
    bool known = number < REGISTER_COUNT && register_known(frame->registers, (unsigned)number);
    *value = (known ? frame->registers->value[number] : frame->registers->pc) + offset;
    return known || (number == frame->pc_column && frame->dump->arch->link < 0);
}

/* A rule gives the address where a value is saved, unless `is_value` or it says otherwise. */
static CfiResult evaluate(const Frame *frame, const Rule *rule, bool is_value, uint64_t *result)
{
    size_t word = frame->dump->arch->word, depth = 0;
    uint64_t mask = UINT64_MAX >> (64 - 8 * word), stack[EXPRESSION_STACK];
    for (const Dwarf_Op *op = rule->ops; op < rule->ops + rule->length; op++) {
        uint8_t atom = op->atom;
        uint64_t value = 0;
        bool ok = true;
        if (atom == DW_OP_call_frame_cfa) {
            value = frame->cfa;
        } else if (atom == DW_OP_bregx || atom == DW_OP_regx) {
            ok = register_value(frame, op->number, atom == DW_OP_bregx ? op->number2 : 0, &value);
            is_value |= atom == DW_OP_regx;
        } else if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31) {
            ok = register_value(frame, atom - DW_OP_breg0, op->number, &value);
        } else if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) {
            value = atom - DW_OP_lit0;
        } else if (atom >= DW_OP_const1u && atom <= DW_OP_consts) {
            value = op->number;
        } else if (!depth) {
            ok = false;
        } else if (atom == DW_OP_plus_uconst) {
            value = stack[--depth] + op->number;
        } else if (atom == DW_OP_deref) {
            if (!dump_read_uint(frame->dump, stack[--depth], word, &value))
                return CFI_MEMORY_MISSING;
        } else if (atom == DW_OP_stack_value || atom == DW_OP_drop) {
            is_value |= atom == DW_OP_stack_value;
            depth -= atom == DW_OP_drop;
            continue;
        } else if ((ok = depth >= 2)) {
            depth -= 2;
            ok = apply_operator(atom, stack[depth], stack[depth + 1], &value);
        }
        if (!ok || depth == EXPRESSION_STACK)
            return CFI_UNUSABLE;
        stack[depth++] = value & mask;
    }
    if (!depth)
        return CFI_UNUSABLE;
    *result = stack[depth - 1];
    return is_value || dump_read_uint(frame->dump, *result, word, result) ? CFI_DONE
                                                                          : CFI_MEMORY_MISSING;
}

CfiResult cfi_step(Dump *dump, const FrameRules *rules, const Registers *registers,
                   Registers *caller)
{
    if (rules->is_outermost)
        return CFI_OUTERMOST;
    const Rule *return_address = &rules->return_address;
    Frame frame = {dump, registers, return_address->number};
    CfiResult result = evaluate(&frame, &rules->cfa, true, &frame.cfa);
    if (result != CFI_DONE)
        return result;
    *caller = *registers;
    caller->known &= rules->unchanged;
    register_set(caller, dump->arch->sp, frame.cfa);
    if (return_address->length)
        result = evaluate(&frame, return_address, false, &caller->pc);
    else if (register_known(registers, return_address->number))
        caller->pc = registers->value[return_address->number];
    else
        result = CFI_UNUSABLE;
    caller->pc &= dump->code_mask;
    for (const Rule *rule = rules->saved; rule < rules->saved + rules->count; rule++) {
        uint64_t value;
        if (rule->number != return_address->number &&
            evaluate(&frame, rule, false, &value) == CFI_DONE)
            register_set(caller, rule->number, value);
    }
    return result;
}
