#include "unwind/stack.h"

void stack_free(Stack *stack)
{
    VEC_FREE(&stack->frames);
    VEC_FREE(&stack->interruptions);
    VEC_FREE(&stack->crossings);
}
