#include "unwind/cfi.h"

#include <dwarf.h>

#include "dwarf/expression.h"
#include "elf/unwind_index.h"

typedef struct {
    unsigned number; /* of the register that it gives */
    size_t length;
    const Dwarf_Op *ops;
} Rule;

struct FrameRules {
    Rule cfa, return_address; /* the latter is empty if the address stays in its register */
    bool is_signal_frame, is_outermost, is_only_for_calls;
    uint32_t unchanged; /* registers */
    size_t count;
    Rule saved[];
};

static bool copy_rule(Rule *rule, unsigned number, const Dwarf_Op *ops, size_t length, Arena *arena)
{
    *rule = (Rule){number, length, arena_copy(arena, ops, length * sizeof *ops)};
    return rule->ops != NULL;
}

static const FrameRules *keep_rules(const FrameRules *head, const Rule *saved, Arena *arena)
{
    FrameRules *rules = arena_alloc(arena, sizeof *head + head->count * sizeof *saved);
    if (rules) {
        *rules = *head;
        memcpy(rules->saved, saved, head->count * sizeof *saved);
    }
    return rules;
}

static const FrameRules *rules_of_index(const IndexedFrame *frame, const Arch *arch, Arena *arena)
{
    FrameRules head = {.return_address = {arch->link},
                       .is_only_for_calls = true,
                       .unchanged = arch->callee_saved & ~frame->saved};
    Rule saved[REGISTER_COUNT];
    Dwarf_Op cfa = {DW_OP_bregx, frame->base, (Dwarf_Word)frame->callers_sp};
    if (!copy_rule(&head.cfa, 0, &cfa, 1, arena))
        return NULL;
    for (uint32_t left = frame->saved; left; left &= left - 1) {
        unsigned number = (unsigned)__builtin_ctz(left);
        Dwarf_Op ops[] = {
            {DW_OP_call_frame_cfa},
            {DW_OP_plus_uconst, (Dwarf_Word)(frame->saved_at[number] - frame->callers_sp)}};
        Rule *rule = number >= arch->link ? &head.return_address : &saved[head.count++];
        if (!copy_rule(rule, min_u64(number, arch->link), ops, COUNT_OF(ops), arena))
            return NULL;
    }
    return keep_rules(&head, saved, arena);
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
    if (arch->link_column && column == arch->link_column)
        head.return_address.number = arch->link;
    for (unsigned number = 0; number < arch->register_count; number++) {
        if (dwarf_frame_register(frame, (int)number, room, &ops, &length) != 0)
            continue;
        /* Going by the ABI, not by libdw's defaults, which lose rbx. */
        if (!length)
            head.unchanged |= arch->callee_saved & 1U << number;
        else if (!copy_rule(&saved[head.count++], number, ops, length, arena))
            return NULL;
    }
    return keep_rules(&head, saved, arena);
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
    Binary *binary =
        module ? process_binary_with_code(process, module) : process_jit_image(process, address);
    if (!binary)
        return NULL;
    AUTO_FREE Dwarf_Frame *frame = binary_frame_at(binary, address - (module ? module->start : 0));
    if (!frame && module) {
        binary_settle(binary, ARTIFACT_DEBUGINFO, process->progress);
        frame = binary_frame_at(binary, address - module->start);
    }
    Reading reading = {frame, process->dump->arch, arena};
    if (frame)
        binary_guard(binary, read_with_libdw, &reading);
    IndexedFrame indexed;
    if (!frame && module && reading.arch->has_unwind_index && binary->code &&
        unwind_index_frame(binary->code, address - module->start, &indexed))
        return rules_of_index(&indexed, reading.arch, arena);
    return reading.rules;
}

bool cfi_is_only_for_calls(const FrameRules *rules)
{
    return rules->is_only_for_calls;
}

bool cfi_is_signal_frame(const FrameRules *rules)
{
    return rules->is_signal_frame;
}

bool cfi_has_no_frame(const Arch *arch, const FrameRules *rules)
{
    const Dwarf_Op *cfa = rules->cfa.ops;
    return rules->cfa.length == 1 && cfa->atom == DW_OP_bregx && cfa->number == arch->sp &&
           cfa->number2 == arch->pushed_by_call;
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

typedef struct {
    Dump *dump;
    const Registers *registers;
    unsigned return_column; /* if it is no general register it is the pc, which PLT rules read */
    uint64_t cfa;
} Frame;

static bool read_register(void *context, uint64_t number, uint64_t *value)
{
    const Frame *frame = context;
    bool known = number < REGISTER_COUNT && register_known(frame->registers, (unsigned)number);
    *value = known ? frame->registers->value[number] : frame->registers->pc;
    return known || (number == frame->return_column && number >= frame->dump->arch->register_count);
}

static bool read_memory(void *context, uint64_t address, size_t size, uint64_t *value)
{
    const Frame *frame = context;
    return dump_read_uint(frame->dump, address, size, value);
}

/* A rule gives the address where a value is saved, unless `is_value` or it says otherwise. */
static CfiResult evaluate(Frame *frame, const Rule *rule, bool is_value, uint64_t *result)
{
    /* Nearly every saved register is at a fixed offset from the CFA. */
    const Dwarf_Op *ops = rule->ops;
    uint8_t word = frame->dump->arch->word;
    if (rule->length == 2 && ops[0].atom == DW_OP_call_frame_cfa &&
        ops[1].atom == DW_OP_plus_uconst && !is_value) {
        uint64_t address = (frame->cfa + ops[1].number) & UINT64_MAX >> (64 - 8 * word);
        return read_memory(frame, address, word, result) ? CFI_DONE : CFI_MEMORY_MISSING;
    }
    ExpressionFrame view = {frame, read_register, read_memory, word, frame->cfa};
    ExpressionResult kind = expression_evaluate(&view, rule->ops, rule->length, result);
    if (kind == EXPRESSION_UNUSABLE)
        return CFI_UNUSABLE;
    bool is_read =
        kind == EXPRESSION_VALUE ||
        (kind == EXPRESSION_ADDRESS && (is_value || read_memory(frame, *result, word, result)));
    return is_read ? CFI_DONE : CFI_MEMORY_MISSING;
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
