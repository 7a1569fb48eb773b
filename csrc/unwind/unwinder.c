#include "unwind/unwinder.h"

#include "unwind/recover.h"

enum {
    THREAD_FRAMES_MAX = 1 << 22,
    DUMP_FRAMES_MAX = 1 << 24,
    STACK_SWITCHES_MAX = 1024,
    /* What all threads together may spend where there are no rules. */
    INSTRUCTION_BUDGET = 20 << 20,
    SCAN_BUDGET = 64 << 20,
    START_UP_FRAMES = 4,
};

Unwinder unwinder_for(Process *process)
{
    return (Unwinder){process, .instruction_budget = INSTRUCTION_BUDGET, .scan_budget = SCAN_BUDGET,
                      .frame_budget = DUMP_FRAMES_MAX};
}

void unwinder_free(Unwinder *unwinder)
{
    map_free(&unwinder->sites);
    map_free(&unwinder->walks);
    map_free(&unwinder->tail_chains);
    arena_free(&unwinder->arena);
}

/* musl's start-up code has neither rules nor names, and leaves no sign that it is the end. */
static bool is_past_main(Process *process, const Stack *stack)
{
    const StackFrame *last = VEC_LAST(&stack->frames);
    for (size_t back = 0; back < START_UP_FRAMES && back < stack->frames.count; back++) {
        Range function;
        if (same_text(process_function_at(process, frame_address(last - back), &function), "main"))
            return true;
    }
    return false;
}

static bool is_at_musl_thread_top(const Dump *dump, const StackFrame *frame)
{
    const Module *module = dump_module_at(dump, frame->pc);
    const Segment *segment = dump_stack_at(dump, frame->sp);
    return module && module->start == dump_auxv(dump, AT_BASE) && segment &&
           segment->end - frame->sp < DUMP_PAGE;
}

static bool stack_is_missing(Dump *dump, uint64_t sp)
{
    const Segment *stack = dump_stack_at(dump, sp);
    uint8_t byte;
    return stack && !dump_read(dump, stack->end - 1, &byte, 1);
}

static bool returned_into_nowhere(Dump *dump, const Cursor *frame)
{
    const Arch *arch = dump->arch;
    const Registers *registers = &frame->registers;
    uint64_t popped = arch->link >= 0 ? registers->value[arch->link]
                                      : dump_word(dump, registers->value[arch->sp] - arch->word);
    return frame->exact && (popped & dump->code_mask) == (registers->pc & dump->code_mask);
}

static void note_smashed(Stack *stack)
{
    if (stack->smashed < 0)
        stack->smashed = (ptrdiff_t)stack->frames.count - 1;
}

/* For when step_exactly has no caller. Sets why the stack stops if there is none either. */
static bool recover(Unwinder *unwinder, Step step, const Cursor *frame, Cursor *caller,
                    Stack *stack)
{
    Dump *dump = unwinder->process->dump;
    uint64_t sp = cursor_sp(unwinder, frame);
    const Site *site = site_at(unwinder, frame->registers.pc, frame->exact);
    stack->stop = STOP_OUTERMOST;
    if (step == STEP_OUTERMOST || begins_thread(unwinder, frame))
        return false;
    if (step == STEP_SMASHED) {
        /* Some runtimes end a stack with a null, or push addresses that no call precedes. */
        Cursor odd = *caller;
        if (site_at(unwinder, odd.registers.pc, false)->is_code && chain_holds(unwinder, &odd))
            return true;
        if (!site->rules && recover_caller(unwinder, frame, caller))
            return true;
        uint64_t odd_sp = cursor_sp(unwinder, &odd);
        uint64_t start =
            dump->arch->link < 0 && dump_stack_at(dump, odd_sp) == dump_stack_at(dump, sp)
                ? max_u64(sp, odd_sp)
                : sp;
        bool found = recover_across_gap(unwinder, frame, start, !odd.registers.pc, caller);
        if (found || odd.registers.pc)
            note_smashed(stack);
        if (found || !odd.registers.pc)
            return found;
    } else if (step == STEP_UNKNOWN && is_past_main(unwinder->process, stack)) {
        return false;
    } else if (step == STEP_UNKNOWN && recover_caller(unwinder, frame, caller)) {
        return true;
    } else if (step == STEP_UNKNOWN && is_at_musl_thread_top(dump, VEC_LAST(&stack->frames))) {
        return false;
    } else if (!site->is_code || (step == STEP_MEMORY_MISSING && !stack_is_missing(dump, sp))) {
        if (site->is_code || returned_into_nowhere(dump, frame))
            note_smashed(stack);
        if (recover_across_gap(unwinder, frame, sp, false, caller))
            return true;
    }
    stack->stop = stack_is_missing(dump, sp) ? STOP_MEMORY_MISSING : STOP_NO_CALLER;
    return false;
}

bool unwind_thread(Unwinder *unwinder, const Thread *thread, Stack *stack, Error *error)
{
    Process *process = unwinder->process;
    Cursor frame = {thread->registers, TRUST_CONTEXT, .exact = true};
    *stack = (Stack){.smashed = -1};
    bool guessed = false;
    for (unsigned switches = 0;;) {
        Cursor caller;
        Interruption interruption;
        Step step = step_exactly(unwinder, &frame, &caller, &interruption);
        uint64_t pc = frame.registers.pc, sp = cursor_sp(unwinder, &frame);
        bool interrupted = step == STEP_INTERRUPTED;
        StackFrame found = {
            pc,          sp,
            frame.trust, frame.exact || interrupted || site_at(unwinder, pc, false)->is_planted,
            interrupted, frame.after_gap};
        if (!VEC_PUSH(&stack->frames, found) ||
            (interrupted && !VEC_PUSH(&stack->interruptions, interruption)))
            return fail_memory(error);
        if (stack->frames.count % 4096 == 1 && !progress_tick(process->progress, "Unwinding", 0, 0))
            return fail_cancelled(error);
        /* Registers that came from a guess can mislead even the right rules. */
        if (step == STEP_DONE && guessed &&
            !site_at(unwinder, caller.registers.pc, false)->is_planted &&
            check_link(unwinder, &frame, caller.registers.pc) == LINK_REFUTED)
            step = STEP_UNKNOWN;
        if (step != STEP_DONE && !interrupted) {
            if (!recover(unwinder, step, &frame, &caller, stack))
                return true;
            guessed = true;
        }
        uint64_t caller_sp = cursor_sp(unwinder, &caller);
        if (caller_sp <= sp && ((caller_sp == sp && caller.registers.pc == pc && !frame.exact) ||
                                ++switches > STACK_SWITCHES_MAX)) {
            stack->stop = STOP_LOOP;
            return true;
        }
        if (stack->frames.count == THREAD_FRAMES_MAX || --unwinder->frame_budget <= 0) {
            stack->stop = STOP_FRAME_LIMIT;
            return true;
        }
        frame = caller;
    }
}
