#include "dwarf/expression.h"

#include <dwarf.h>

enum { STACK_MAX = 16 };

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

ExpressionResult expression_evaluate(const ExpressionFrame *frame, const Dwarf_Op *ops,
                                     size_t count, uint64_t *result)
{
    uint64_t mask = UINT64_MAX >> (64 - 8 * frame->word), stack[STACK_MAX];
    size_t depth = 0;
    bool is_value = false;
    for (const Dwarf_Op *op = ops; op < ops + count; op++) {
        uint8_t atom = op->atom;
        uint64_t value = 0;
        bool ok = true;
        if (atom == DW_OP_call_frame_cfa) {
            value = frame->cfa;
        } else if (atom == DW_OP_bregx || atom == DW_OP_regx) {
            ok = frame->read_register(frame->context, op->number, &value);
            value += atom == DW_OP_bregx ? op->number2 : 0;
            is_value |= atom == DW_OP_regx;
        } else if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31) {
            ok = frame->read_register(frame->context, atom - DW_OP_breg0, &value);
            value += op->number;
        } else if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) {
            value = atom - DW_OP_lit0;
        } else if (atom >= DW_OP_const1u && atom <= DW_OP_consts) {
            value = op->number;
        } else if (!depth) {
            ok = false;
        } else if (atom == DW_OP_plus_uconst) {
            value = stack[--depth] + op->number;
        } else if (atom == DW_OP_deref) {
            if (!frame->read_memory(frame->context, stack[--depth], frame->word, &value))
                return EXPRESSION_MEMORY_MISSING;
        } else if (atom == DW_OP_stack_value || atom == DW_OP_drop) {
            is_value |= atom == DW_OP_stack_value;
            depth -= atom == DW_OP_drop;
            continue;
        } else if ((ok = depth >= 2)) {
            depth -= 2;
            ok = apply_operator(atom, stack[depth], stack[depth + 1], &value);
        }
        if (!ok || depth == STACK_MAX)
            return EXPRESSION_UNUSABLE;
        stack[depth++] = value & mask;
    }
    if (!depth)
        return EXPRESSION_UNUSABLE;
    *result = stack[depth - 1];
    return is_value ? EXPRESSION_VALUE : EXPRESSION_ADDRESS;
}
