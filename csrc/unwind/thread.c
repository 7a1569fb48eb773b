#include "unwind/thread.h"

#include "dump/runtimes.h"
#include "io/files.h"
#include "unwind/back_chain.h"
#include "unwind/gap.h"
#include "unwind/missing_code.h"
#include "unwind/recover.h"
#include "unwind/stopped.h"

enum {
    THREAD_FRAMES_MAX = 1 << 22,
    STACK_SWITCHES_MAX = 1024,
    LOOP_FRAMES_MAX = 256,
    START_UP_FRAMES = 4,
    FRAMES_WITH_REGISTERS = 16,
};

/* musl's start-up code has no unwind rules or symbols, so treat a stack that has passed main as
 * complete. */
static bool is_past_main(Process *process, const Stack *stack)
{
    const StackFrame *last = VEC_LAST(&stack->frames);
    for (size_t back = 0; back < START_UP_FRAMES && back < stack->frames.count; back++) {
        if (same_text(process_name_at(process, frame_address(last - back)), "main"))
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

/* gdb 13's gcore writes zeros for all of a stack whose guard was set with madvise. */
static bool stack_is_missing(const Unwinder *unwinder, uint64_t sp)
{
    Dump *dump = unwinder->dump;
    const Segment *stack = dump_stack_at(dump, sp);
    uint8_t bytes[DUMP_PAGE];
    if (!stack || !dump_read(dump, stack->end - 1, bytes, 1))
        return stack || dump->lacks_map;
    uint64_t top = top_of_own_stack(unwinder, sp);
    return top && all_zero(bytes, dump_peek(dump, sp, bytes, min_u64(top - sp, sizeof bytes))) &&
           !dump_word(dump, top);
}

static bool returned_into_nowhere(Dump *dump, const Cursor *frame)
{
    const Arch *arch = dump->arch;
    const Registers *registers = &frame->registers;
    uint64_t mask = dump->code_mask & -(uint64_t)arch->instruction_alignment,
             pc = registers->pc & mask;
    bool may_pop = arch->pushed_by_call || arch->returns_by_pop;
    return frame->exact &&
           ((!arch->pushed_by_call && (registers->value[arch->link] & mask) == pc) ||
            (may_pop && (dump_word(dump, registers->value[arch->sp] - arch->word) & mask) == pc));
}

/* Without the memory map, any address between the modules may be JIT code. */
static bool may_be_generated_code(const Dump *dump, uint64_t pc)
{
    return dump->lacks_map && dump->modules.count && pc > dump->modules.items[0].start &&
           pc < dump_auxv(dump, AT_RANDOM) && !dump_module_at(dump, pc) &&
           !dump_segment_at(dump, pc);
}

static void note_smashed(Stack *stack)
{
    if (stack->smashed < 0)
        stack->smashed = (ptrdiff_t)stack->frames.count - 1;
}

/* `*caller` has the invalid value that was found in place of the return address. */
static Outcome recover_from_smash(Unwinder *unwinder, const Cursor *frame, Cursor *caller,
                                  Stack *stack)
{
    Dump *dump = unwinder->dump;
    const Cursor odd = *caller;
    uint64_t sp = cursor_sp(unwinder, frame), odd_sp = cursor_sp(unwinder, &odd);
    bool is_null = !odd.registers.pc, has_rules = site_of(unwinder, frame)->rules;
    /* makecontext plants a return address that no call precedes, and that may have no symbol. */
    if (has_rules && dump->arch->lacks_frame_records && dump_is_code(dump, odd.registers.pc) &&
        is_c_library(dump_module_at(dump, odd.registers.pc)))
        return STACK_ENDS;
    /* Some runtimes push addresses that no call precedes, or end a stack with a null. */
    if (has_rules
            ? site_at(unwinder, odd.registers.pc, false)->is_code && chain_holds(unwinder, &odd)
            : recover_caller(unwinder, frame, caller))
        return FOUND;
    bool above = dump->arch->pushed_by_call && odd_sp > sp &&
                 dump_stack_at(dump, odd_sp) == dump_stack_at(dump, sp);
    bool found = recover_across_gap(unwinder, frame, above ? odd_sp : sp, is_null, caller);
    bool sure = has_rules || process_name_at(unwinder->process, cursor_address(frame));
    /* A coroutine's stack may end with a null. A thread's own ends in the C library. */
    bool may_end = is_null && !top_of_own_stack(unwinder, sp);
    if (sure && (found || !may_end) && !stack_is_missing(unwinder, sp) &&
        !may_be_generated_code(dump, odd.registers.pc))
        note_smashed(stack);
    return found ? FOUND : may_end && sure ? STACK_ENDS : NOT_FOUND;
}

/* Whether the last frame has called code outside the runtime's libraries. */
static bool has_called_back(const Dump *dump, const Stack *stack)
{
    const StackFrame *last = VEC_LAST(&stack->frames);
    const Module *callee = last->exact ? NULL : dump_module_at(dump, frame_address(last - 1));
    return callee && !callee->is_vdso && !is_runtime_library(callee);
}

static Outcome recover_without_rules(Unwinder *unwinder, const Cursor *frame, Cursor *caller,
                                     Stack *stack)
{
    Dump *dump = unwinder->dump;
    if (dump->arch->back_chain_link && site_of(unwinder, frame)->is_code)
        return step_by_back_chain(unwinder, frame, caller);
    if (site_of(unwinder, frame)->is_missing)
        return cross_missing_code(unwinder, frame, has_called_back(dump, stack), caller);
    if (is_past_main(unwinder->process, stack))
        return STACK_ENDS;
    if (recover_caller(unwinder, frame, caller))
        return FOUND;
    if (site_of(unwinder, frame)->is_code)
        return is_at_musl_thread_top(dump, VEC_LAST(&stack->frames)) ? STACK_ENDS : NOT_FOUND;
    if (returned_into_nowhere(dump, frame))
        note_smashed(stack);
    uint64_t sp = cursor_sp(unwinder, frame);
    return recover_across_gap(unwinder, frame, sp, false, caller) ? FOUND : NOT_FOUND;
}

/* For when step_exactly has no caller. Sets why the stack stops if there is none either. */
static bool recover(Unwinder *unwinder, Step step, const Cursor *frame, Cursor *caller,
                    Stack *stack)
{
    uint64_t sp = cursor_sp(unwinder, frame);
    bool is_cut = step != STEP_OTHER_STACK && stack_is_missing(unwinder, sp);
    Outcome outcome = NOT_FOUND;
    if (step == STEP_OUTERMOST || begins_thread(unwinder, frame)) {
        outcome = STACK_ENDS;
    } else if (step == STEP_OTHER_STACK) {
        outcome = NOT_FOUND;
    } else if (step == STEP_SMASHED) {
        outcome = recover_from_smash(unwinder, frame, caller, stack);
    } else if (step == STEP_UNKNOWN) {
        outcome = recover_without_rules(unwinder, frame, caller, stack);
    } else if (!is_cut) { /* the link is lost, or a saved register led off a whole stack */
        note_smashed(stack);
        outcome = recover_across_gap(unwinder, frame, sp, false, caller) ? FOUND : NOT_FOUND;
    }
    stack->stop = outcome == STACK_ENDS ? STOP_OUTERMOST
                  : is_cut              ? STOP_MEMORY_MISSING
                                        : STOP_NO_CALLER;
    return outcome == FOUND;
}

static bool was_passed(const Stack *stack, const Cursor *caller, uint64_t sp)
{
    for (size_t back = 0; back < stack->frames.count && back < LOOP_FRAMES_MAX; back++) {
        const StackFrame *earlier = VEC_LAST(&stack->frames) - back;
        if (earlier->sp == sp && earlier->pc == caller->registers.pc &&
            (caller->exact || !earlier->exact))
            return true;
    }
    return false;
}

static Crossing last_crossing(const Arch *arch, const StackFrame *frame)
{
    Crossing crossing = {frame->pc, frame->sp};
    register_set(&crossing.caller, arch->sp, frame->sp + 2 * (uint64_t)arch->word);
    return crossing;
}

bool unwind_from(Unwinder *unwinder, const Thread *thread, Cursor frame, Stack *stack, Error *error)
{
    Process *process = unwinder->process;
    *stack = (Stack){.smashed = -1};
    unwinder->thread = thread;
    bool guessed = false;
    size_t keep_until = FRAMES_WITH_REGISTERS;
    for (unsigned switches = 0;;) {
        Cursor caller;
        Interruption interruption;
        const Site *site = site_of(unwinder, &frame);
        Step step = step_exactly(unwinder, &frame, &caller, &interruption);
        uint64_t pc = frame.registers.pc, sp = cursor_sp(unwinder, &frame);
        bool interrupted = step == STEP_INTERRUPTED;
        bool exact = frame.exact || interrupted || site->is_planted || site->is_resumption;
        StackFrame found = {pc,
                            sp,
                            frame.trust,
                            exact,
                            interrupted,
                            frame.after_gap,
                            frame.is_unsure,
                            .is_missing = site->is_missing,
                            .is_on_other_stack = frame.is_on_other_stack};
        if (interrupted)
            keep_until = stack->frames.count + 1 + FRAMES_WITH_REGISTERS;
        if (!VEC_PUSH(&stack->frames, found) ||
            (stack->frames.count <= keep_until && !stack_keep_registers(stack, &frame.registers)) ||
            (interrupted && !VEC_PUSH(&stack->interruptions, interruption)) ||
            (found.is_missing &&
             !VEC_PUSH(&stack->crossings, last_crossing(process->dump->arch, &found))))
            return fail_memory(error);
        if (stack->frames.count % 4096 == 1 && !progress_tick(process->progress, "Unwinding", 0, 0))
            return fail_cancelled(error);
        /* After a guessed frame the registers may be wrong, so check each step that the rules
         * give. */
        if (step == STEP_DONE && guessed && !caller.exact &&
            !site_at(unwinder, caller.registers.pc, false)->is_planted &&
            check_link(unwinder, &frame, caller.registers.pc) == LINK_REFUTED)
            step = STEP_UNKNOWN;
        if (step != STEP_DONE && !interrupted) {
            if (!recover(unwinder, step, &frame, &caller, stack))
                return true;
            guessed = true;
            /* No file is to blame for these lost frames, so a return address was overwritten. */
            if (caller.is_unsure && !found.is_missing) {
                note_smashed(stack);
                caller.is_unsure = false;
            }
        }
        uint64_t caller_sp = cursor_sp(unwinder, &caller);
        if (caller_sp <= sp &&
            (was_passed(stack, &caller, caller_sp) || ++switches > STACK_SWITCHES_MAX)) {
            stack->stop = STOP_LOOP;
            return true;
        }
        if (stack->frames.count == THREAD_FRAMES_MAX || --unwinder->frame_budget <= 0) {
            stack->stop = STOP_FRAME_LIMIT;
            return true;
        }
        if (found.is_missing)
            *VEC_LAST(&stack->crossings) = (Crossing){pc, sp, caller.registers};
        frame = caller;
    }
}

bool unwind_thread(Unwinder *unwinder, const Thread *thread, Stack *stack, Error *error)
{
    Cursor first = {registers_at_stop(unwinder->process, thread), TRUST_CONTEXT, .exact = true};
    return unwind_from(unwinder, thread, first, stack, error);
}
