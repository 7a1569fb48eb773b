#include "unwind/stack.h"

const char *trust_name(Trust trust)
{
    return (const char *[]){
        "context", "cfi", "tail-call", "frame-pointer", "scan", "shadow-stack"}[trust];
}

const char *stop_name(Stop stop)
{
    return (const char *[]){"outermost", "memory-missing", "no-caller", "loop",
                            "frame-limit"}[stop];
}

void stack_free(Stack *stack)
{
    VEC_FREE(&stack->frames);
    VEC_FREE(&stack->interruptions);
    VEC_FREE(&stack->crossings);
}
