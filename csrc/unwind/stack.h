/* A thread's physical frames, as the unwinder finds them. */
#pragma once

#include "process/process.h"

typedef enum {
    TRUST_CONTEXT,
    TRUST_CFI,
    TRUST_TAIL_CALL,
    TRUST_FRAME_POINTER,
    TRUST_SCAN,
    TRUST_SHADOW_STACK,
} Trust;

typedef enum {
    STOP_OUTERMOST,
    STOP_MEMORY_MISSING,
    STOP_NO_CALLER,
    STOP_LOOP,
    STOP_FRAME_LIMIT,
} Stop;

typedef struct {
    uint64_t pc, sp;
    Trust trust;
    bool exact;             /* pc is the instruction itself, not a return address */
    bool is_trampoline;     /* the kernel's way back from a signal handler */
    bool after_gap;         /* frames between the one before and this one may be lost */
    bool is_unsure;         /* and not only frames of missing code */
    bool is_missing;        /* its module's file is not at hand */
    bool is_on_other_stack; /* than the frame before it; signal frames aside */
    const char *within; /* then the function by which the next frame entered that code, or NULL */
    /* For stack_registers: a bit for each kept register, and the index of the first one's value. */
    uint32_t kept_registers, first_register;
} StackFrame;

/* A signal whose handler is on the stack. */
typedef struct {

    Signal signal;       /* from the handler's siginfo; its number is 0 if there is none */
    Signal last_fault;   /* from the processor's state, which may be left from an earlier signal */
    Registers registers; /* of the code that it interrupted */
    Signal refusal;      /* in place of `signal`, for a SIGSYS from seccomp */
} Interruption;

/* A step out of missing code, which a debugger cannot make by itself. */
typedef struct {
    uint64_t pc, sp;
    Registers caller; /* with a null pc, which ends a stack in gdb, if there is none */
} Crossing;

typedef struct {
    VEC(StackFrame) frames; /* innermost first */
    VEC(Interruption) interruptions;
    VEC(Crossing) crossings;
    VEC(uint64_t) register_values;
    Stop stop;
    /* The index of the first frame whose return address was overwritten, or -1. */
    ptrdiff_t smashed;
} Stack;

/* An address within the instruction that a frame is at. */
static inline uint64_t frame_address(const StackFrame *frame)
{
    return frame->pc - !frame->exact;
}

/* The registers of one of the stack's frames. The first 16 physical frames have them, and the 16
 * from each signal frame on. For other frames and tail calls, no register is known but the pc.
 * Outwards of a frame that was found by scanning, the frame pointer may be a guess. */
Registers stack_registers(const Stack *stack, const StackFrame *frame);
/* Keeps the known registers for the last frame. False when memory runs out. */
MUST_USE bool stack_keep_registers(Stack *stack, const Registers *registers);
void stack_free(Stack *stack);
