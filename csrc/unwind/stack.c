#include "unwind/stack.h"

Registers stack_registers(const Stack *stack, const StackFrame *frame)
{
    Registers registers = {.pc = frame->pc, .known = frame->kept_registers};
    size_t next = frame->first_register;
    for (uint32_t left = registers.known; left; left &= left - 1)
        registers.value[__builtin_ctz(left)] = stack->register_values.items[next++];
    return registers;
}

bool stack_keep_registers(Stack *stack, const Registers *registers)
{
    StackFrame *frame = VEC_LAST(&stack->frames);
    frame->first_register = (uint32_t)stack->register_values.count;
    if (!VEC_RESERVE(&stack->register_values, stack->register_values.count + REGISTER_COUNT))
        return false;
    for (uint32_t left = registers->known; left; left &= left - 1)
        stack->register_values.items[stack->register_values.count++] =
            registers->value[__builtin_ctz(left)];
    frame->kept_registers = registers->known;
    return true;
}

void stack_free(Stack *stack)
{
    VEC_FREE(&stack->frames);
    VEC_FREE(&stack->interruptions);
    VEC_FREE(&stack->crossings);
    VEC_FREE(&stack->register_values);
}
