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
    for (uint32_t left = registers->known; left; left &= left - 1) {
        if (!VEC_PUSH(&stack->register_values, registers->value[__builtin_ctz(left)]))
            return false;
    }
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
