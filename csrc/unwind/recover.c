#include "unwind/recover.h"

#include "dump/runtimes.h"
#include "unwind/gap.h"
#include "unwind/return_walk.h"
#include "unwind/stopped.h"

enum {
    SCAN_WORDS = 32 << 10,
    CHAIN_ENOUGH = 16,
    CHAIN_LEAST = 2,    /* for one that runs into code without rules */
    START_UP_LINKS = 3, /* libc calls main and a thread's function through pointers */
    TRACE_LEAST = 3,
    REALIGNMENT_MAX = 256,
    SAVED_REGISTERS_MAX = 6,
};

typedef enum { CHAIN_BROKEN, CHAIN_UNKNOWN, CHAIN_HOLDS, CHAIN_PROVEN } Chain;

bool begins_coroutine(Unwinder *unwinder, const Cursor *frame)
{
    if (!site_of(unwinder, frame)->is_planted)
        return false;
    const char *name = process_name_at(unwinder->process, frame->registers.pc);
    if (name)
        return in_word_list("__start_context __startcontext", name);
    return is_c_library(dump_module_at(unwinder->dump, frame->registers.pc)) &&
           !top_of_own_stack(unwinder, cursor_sp(unwinder, frame));
}

bool is_main(Unwinder *unwinder, const Cursor *frame)
{
    return same_text(process_name_at(unwinder->process, frame->registers.pc - 1), "main");
}

static Chain follow_chain(Unwinder *unwinder, Cursor frame)
{
    unsigned links = 0, first_doubt = CHAIN_ENOUGH;
    bool passed_main = false;
    for (; links < CHAIN_ENOUGH; links++) {
        Cursor caller;
        Interruption interruption;
        passed_main |= is_main(unwinder, &frame);
        Step step = step_exactly(unwinder, &frame, &caller, &interruption);
        bool stepped = step == STEP_DONE || step == STEP_INTERRUPTED;
        if (step == STEP_OUTERMOST ||
            (!stepped &&
             (passed_main || begins_thread(unwinder, &frame) ||
              (site_of(unwinder, &frame)->is_missing && is_at_thread_start(unwinder, &frame)))))
            return first_doubt + START_UP_LINKS >= links ? CHAIN_PROVEN : CHAIN_HOLDS;
        if (step == STEP_UNKNOWN || step == STEP_MEMORY_MISSING || step == STEP_LINK_LOST) {
            /* Reaching unreadable code proves nothing: stale chains do that too. */
            bool readable = site_of(unwinder, &frame)->call.transfer != UNREADABLE;
            return links >= CHAIN_LEAST && readable && step == STEP_UNKNOWN ? CHAIN_HOLDS
                                                                            : CHAIN_UNKNOWN;
        }
        if (!stepped)
            return CHAIN_BROKEN;
        if (step == STEP_DONE && !begins_coroutine(unwinder, &caller)) {
            Link link = check_link(unwinder, &frame, caller.registers.pc);
            if (link == LINK_REFUTED || cursor_sp(unwinder, &caller) < cursor_sp(unwinder, &frame))
                return CHAIN_BROKEN;
            if (link != LINK_PROVEN && first_doubt > links)
                first_doubt = links;
        }
        frame = caller;
    }
    return first_doubt == CHAIN_ENOUGH ? CHAIN_PROVEN : CHAIN_HOLDS;
}

bool chain_holds(Unwinder *unwinder, const Cursor *frame)
{
    return follow_chain(unwinder, *frame) >= CHAIN_HOLDS;
}

bool is_above_on_stack(const Dump *dump, uint64_t address, uint64_t sp)
{
    const Segment *stack = dump_stack_at(dump, sp);
    return stack && address >= sp && address < stack->end && address % dump->arch->word == 0;
}

/* To realign its stack, gcc copies the return address to beside the frame pointer, and saves the
 * caller's sp among the registers below that. */
static uint64_t sp_above_frame_record(Dump *dump, uint64_t slot)
{
    uint64_t word = dump->arch->word, above = slot + word, saved_fp = dump_word(dump, slot - word);
    for (uint64_t i = 0; dump->arch->realigns_with_copy && i < SAVED_REGISTERS_MAX; i++) {
        uint64_t sp = dump_word(dump, slot - (2 + i) * word);
        bool skips_frame = saved_fp > slot && saved_fp < sp; /* as in a recursion */
        if (sp > above && sp - above <= REALIGNMENT_MAX && !skips_frame &&
            dump_word(dump, sp - word) == dump_word(dump, slot))
            return sp;
    }
    return above;
}

/* The caller that the return address in `slot` would make. Returns how well its chain holds. */
static Chain assume_caller(Unwinder *unwinder, const Cursor *frame, uint64_t slot, Trust trust,
                           Cursor *caller)
{
    Dump *dump = unwinder->dump;
    const Arch *arch = dump->arch;
    uint64_t above =
        trust == TRUST_FRAME_POINTER ? sp_above_frame_record(dump, slot) : slot + arch->word;
    if (arch->back_chain_link)
        above = slot - arch->back_chain_link;
    uint64_t saved_fp = arch->lacks_frame_records ? 0 : dump_word(dump, slot - arch->word);
    uint64_t live_fp = arch->lacks_frame_records ? 0 : cursor_fp(unwinder, frame);
    /* The caller's frame pointer is either saved beside the return address or still in its
     * register. If that record is the lowest part of its frame, it also gives the sp. */
    const struct {
        bool applies;
        uint64_t sp, fp;
    } guesses[] = {
        {is_above_on_stack(dump, saved_fp, above), above, saved_fp},
        {is_above_on_stack(dump, saved_fp, above) && arch->record_may_be_lowest, saved_fp,
         saved_fp},
        {is_above_on_stack(dump, live_fp, above) && trust == TRUST_SCAN, above, live_fp},
        {true, above, 0},
    };
    Chain best = CHAIN_BROKEN;
    for (size_t i = 0; i < COUNT_OF(guesses) && best < CHAIN_HOLDS; i++) {
        if (!guesses[i].applies)
            continue;
        Cursor guess = cursor_at(unwinder, dump_code_pointer(dump, slot), guesses[i].sp, trust);
        if (guesses[i].fp)
            register_set(&guess.registers, arch->fp, guesses[i].fp);
        Chain chain = follow_chain(unwinder, guess);
        if (chain > best) {
            best = chain;
            *caller = guess;
        }
    }
    return best;
}

typedef enum { SHAPE_UNKNOWN, SHAPE_AGREES, SHAPE_DISAGREES } Agreement;

/* A direct call gives the function's entry, and so the one place where its return address can be.
 */
static Agreement step_from_entry(Unwinder *unwinder, const Cursor *frame, uint64_t return_address,
                                 uint64_t slot, Cursor *caller)
{
    const Instruction *call = &site_at(unwinder, return_address, false)->call;
    uint64_t entry = call->target ?: destination_of(unwinder->process, call);
    const Walk *walk = walk_code(unwinder, entry, frame->registers.pc, frame->exact, false);
    FrameShape shape = walk->shape;
    bool is_known = step_by_shape(unwinder, &shape, frame, caller);
    if (is_known && caller->registers.pc == return_address)
        return SHAPE_AGREES;
    if (!unwinder->arch->lacks_frame_records || !slot || (shape.sp_known && !shape.fp_known) ||
        !shape.link_saved)
        return is_known ? SHAPE_DISAGREES : SHAPE_UNKNOWN;
    /* The frame's size may not be fixed, but the slot shows it. The frame pointer may not: on ARM a
     * function that never returns, such as abort, may overwrite it without saving it. */
    shape.sp = (int64_t)(slot - cursor_sp(unwinder, frame)) + shape.saved_link;
    shape.sp_known = true;
    return step_by_shape(unwinder, &shape, frame, caller) &&
                   follow_chain(unwinder, *caller) != CHAIN_BROKEN
               ? SHAPE_AGREES
               : SHAPE_DISAGREES;
}

static bool try_slot(Unwinder *unwinder, const Cursor *frame, uint64_t slot, Link least,
                     Trust trust, Cursor *caller)
{
    Dump *dump = unwinder->dump;
    uint64_t return_address = dump_code_pointer(dump, slot);
    Link link = check_link(unwinder, frame, return_address);
    if (link < least)
        return false;
    Agreement shape = link == LINK_PROVEN
                          ? step_from_entry(unwinder, frame, return_address, slot, caller)
                          : SHAPE_UNKNOWN;
    if (shape != SHAPE_UNKNOWN)
        return shape == SHAPE_AGREES;
    Chain chain = assume_caller(unwinder, frame, slot, trust, caller);
    if (chain != CHAIN_UNKNOWN || link == LINK_PROVEN)
        return chain != CHAIN_BROKEN;
    /* With no code to check, a frame pointer has to lead to another. */
    const Registers *registers = &caller->registers;
    uint64_t next = registers->value[dump->arch->fp] + dump->arch->word;
    return trust == TRUST_FRAME_POINTER && register_known(registers, dump->arch->fp) &&
           check_link(unwinder, caller, dump_code_pointer(dump, next)) != LINK_REFUTED;
}

/* A function that has not touched the stack: a leaf, or a call to where there is no code. */
static bool try_fresh_call(Unwinder *unwinder, const Cursor *frame, Cursor *caller)
{
    Dump *dump = unwinder->dump;
    Cursor guess;
    if (!step_by_shape(unwinder, &(FrameShape){.sp_known = true}, frame, &guess))
        return false;
    uint64_t return_address = guess.registers.pc;
    Link link = check_link(unwinder, frame, return_address);
    if (link == LINK_PROVEN)
        return step_from_entry(unwinder, frame, return_address, 0, caller) == SHAPE_AGREES;
    bool nothing_ran = !site_at(unwinder, frame->registers.pc, true)->is_code;
    *caller = guess;
    if (nothing_ran) {
        caller->registers = frame->registers;
        caller->registers.pc = return_address;
        caller->registers.known &= dump->arch->callee_saved;
        register_set(&caller->registers, dump->arch->sp, cursor_sp(unwinder, &guess));
    }
    if (link == LINK_REFUTED || (link == LINK_UNCHECKED && !nothing_ran))
        return false;
    return follow_chain(unwinder, *caller) >= (nothing_ran ? CHAIN_UNKNOWN : CHAIN_HOLDS);
}

static bool step_by_return(Unwinder *unwinder, const Cursor *frame, Cursor *caller)
{
    const FrameShape *shape = shape_by_return(unwinder, frame->registers.pc, frame->exact);
    return step_by_shape(unwinder, shape, frame, caller) &&
           cursor_sp(unwinder, caller) > cursor_sp(unwinder, frame) &&
           site_at(unwinder, caller->registers.pc, false)->call.transfer == CALLS &&
           check_link(unwinder, frame, caller->registers.pc) != LINK_REFUTED;
}

/* JIT code may switch stacks or patch its return address, so also check the caller that its
 * epilogue gives. */
static bool try_own_return(Unwinder *unwinder, const Cursor *frame, Cursor *caller)
{
    const Dump *dump = unwinder->dump;
    Cursor next;
    if (dump_module_at(dump, frame->registers.pc) || !step_by_return(unwinder, frame, caller))
        return false;
    return dump_module_at(dump, caller->registers.pc) ? chain_holds(unwinder, caller)
                                                      : step_by_return(unwinder, caller, &next);
}

static bool holds_return_address(Unwinder *unwinder, uint64_t slot)
{
    Dump *dump = unwinder->dump;
    uint64_t value = dump_peek_code_pointer(dump, slot);
    bool holds = site_at(unwinder, value, false)->call.transfer == CALLS;
    if (holds)
        read_log_add(dump->copied, slot, dump->arch->word);
    return holds;
}

/* Crash handlers keep backtrace()'s result on the stack. Frames are never packed that tightly. */
static bool is_in_saved_trace(Unwinder *unwinder, uint64_t slot)
{
    uint64_t word = unwinder->arch->word, before = 0, after = 0;
    while (before < TRACE_LEAST - 1 && holds_return_address(unwinder, slot - (before + 1) * word))
        before++;
    while (after < TRACE_LEAST - 1 && holds_return_address(unwinder, slot + (after + 1) * word))
        after++;
    return before + 1 + after >= TRACE_LEAST;
}

/* Moves `*slot` on to the next word before `end` that points into code. */
static bool next_code_pointer(Unwinder *unwinder, uint64_t *slot, uint64_t end)
{
    Dump *dump = unwinder->dump;
    for (; *slot < end && unwinder->scan_budget-- > 0; *slot += dump->arch->word) {
        uint64_t value = 0;
        if (dump_peek(dump, *slot, &value, dump->arch->word) != dump->arch->word)
            break;
        if (dump_is_code(dump, value & dump->code_mask) && !is_in_saved_trace(unwinder, *slot))
            return progress_tick(unwinder->process->progress, "Unwinding", 0, 0);
    }
    return false;
}

static Range scan_range(const Dump *dump, uint64_t sp)
{
    const Segment *stack = dump_stack_at(dump, sp);
    if (!stack)
        return (Range){0, 0};
    uint64_t start = max_u64(sp + -sp % dump->arch->word, stack->start);
    return (Range){start, min_u64(stack->end, start + (uint64_t)SCAN_WORDS * dump->arch->word)};
}

/* If `main` called `a` and then `b` through pointers, the stale chain of `a` checks out as well as
 * the live one of `b`. So reject a candidate whose frames contain a second valid chain. */
static bool has_rival(Unwinder *unwinder, const Cursor *candidate)
{
    Dump *dump = unwinder->dump;
    uint64_t word = dump->arch->word;
    Cursor frame = *candidate, caller, rival;
    Interruption interruption;
    for (int links = 0; links < CHAIN_ENOUGH &&
                        step_exactly(unwinder, &frame, &caller, &interruption) == STEP_DONE;
         links++) {
        Range within = scan_range(dump, cursor_sp(unwinder, &frame));
        within.end = min_u64(within.end, cursor_sp(unwinder, &caller));
        for (uint64_t slot = within.start; next_code_pointer(unwinder, &slot, within.end);
             slot += word) {
            uint64_t address = dump_code_pointer(dump, slot);
            if (address != caller.registers.pc && address != frame.registers.pc &&
                site_at(unwinder, address, false)->call.transfer == CALLS &&
                assume_caller(unwinder, &frame, slot, TRUST_SCAN, &rival) == CHAIN_PROVEN)
                return true;
        }
        frame = caller;
    }
    return false;
}

/* A return address into JIT code cannot be verified, so skipping it may lose a frame. */
static bool may_be_generated_caller(Unwinder *unwinder, const Cursor *frame, uint64_t slot)
{
    Dump *dump = unwinder->dump;
    uint64_t address = dump_code_pointer(dump, slot);
    return !dump_module_at(dump, address) && check_link(unwinder, frame, address) >= LINK_POSSIBLE;
}

static bool scan(Unwinder *unwinder, const Cursor *frame, Range range, Link least, Cursor *caller)
{
    bool passed_over = false;
    for (uint64_t slot = range.start; next_code_pointer(unwinder, &slot, range.end);
         slot += unwinder->arch->word) {
        if (!try_slot(unwinder, frame, slot, least, TRUST_SCAN, caller)) {
            passed_over |= least < LINK_PROVEN && may_be_generated_caller(unwinder, frame, slot);
            continue;
        }
        caller->after_gap = passed_over;
        if (check_link(unwinder, frame, caller->registers.pc) == LINK_PROVEN ||
            !has_rival(unwinder, caller))
            return true;
        passed_over = true;
    }
    return false;
}

/* Any direct call nearby that reaches the frame gives its entry, and so the place of its return
 * address. Frames of two words can look like a saved trace, so this does not skip those. */
static bool try_entries(Unwinder *unwinder, const Cursor *frame, Range range, Cursor *caller)
{
    Dump *dump = unwinder->dump;
    for (uint64_t slot = range.start;
         slot < min_u64(range.end, range.start + DUMP_PAGE) && unwinder->scan_budget-- > 0;
         slot += dump->arch->word) {
        uint64_t address = dump_peek_code_pointer(dump, slot);
        if (dump_is_code(dump, address) && check_link(unwinder, frame, address) == LINK_PROVEN &&
            step_from_entry(unwinder, frame, address, 0, caller) == SHAPE_AGREES)
            return true;
    }
    return false;
}

/* Any call through a pointer passes for a caller, even libc's of main. But the frame's own return
 * address may be lost, as ARM's _Unwind_RaiseException overwrites it. Then a nearer call leads to
 * the frame, or at least may. */
static void mind_nearer_calls(Unwinder *unwinder, const Cursor *frame, Cursor *caller)
{
    uint64_t sp = cursor_sp(unwinder, frame), limit = cursor_sp(unwinder, caller);
    Cursor nearer;
    if (recover_across_gap(unwinder, frame, sp, true, &nearer) &&
        cursor_sp(unwinder, &nearer) < limit) {
        uint64_t entry = destination_of(unwinder->process, &site_of(unwinder, &nearer)->call);
        *caller = nearer;
        caller->is_unsure = !is_runtime_library(dump_module_at(unwinder->dump, entry));
        return;
    }
    for (uint64_t slot = sp; next_code_pointer(unwinder, &slot, limit - unwinder->arch->word);
         slot += unwinder->arch->word) {
        if (holds_return_address(unwinder, slot) &&
            assume_caller(unwinder, frame, slot, TRUST_SCAN, &nearer) == CHAIN_PROVEN)
            caller->after_gap = caller->is_unsure = true;
    }
}

bool recover_caller(Unwinder *unwinder, const Cursor *frame, Cursor *caller)
{
    Dump *dump = unwinder->dump;
    const Arch *arch = dump->arch;
    if (frame->exact && try_fresh_call(unwinder, frame, caller))
        return true;
    if (!site_of(unwinder, frame)->is_code)
        return false;
    uint64_t sp = cursor_sp(unwinder, frame), fp = cursor_fp(unwinder, frame);
    Range range = scan_range(dump, sp);
    Cursor by_fp;
    if (fp && !arch->lacks_frame_records && is_above_on_stack(dump, fp, sp) &&
        try_slot(unwinder, frame, fp + arch->word, LINK_UNCHECKED, TRUST_FRAME_POINTER, &by_fp)) {
        /* The frame pointer may be an outer frame's, with the real caller before it. */
        Range before = {range.start, min_u64(range.end, fp)};
        Link link = check_link(unwinder, frame, by_fp.registers.pc);
        if (link == LINK_PROVEN || !scan(unwinder, frame, before, LINK_PROVEN, caller))
            *caller = by_fp;
        return true;
    }
    if (try_own_return(unwinder, frame, caller) ||
        (arch->lacks_frame_records && try_entries(unwinder, frame, range, caller)))
        return true;
    if (!scan(unwinder, frame, range, LINK_POSSIBLE, caller))
        return false;
    if (arch->lacks_frame_records &&
        check_link(unwinder, frame, caller->registers.pc) != LINK_PROVEN)
        mind_nearer_calls(unwinder, frame, caller);
    /* In code that cannot be read there may be any number of frames. */
    caller->after_gap |=
        instruction_at(unwinder->process, frame->registers.pc).transfer == UNREADABLE ||
        exits_of_call(unwinder, caller->registers.pc)->is_direct;
    return true;
}

bool recover_across_gap(Unwinder *unwinder, const Cursor *frame, uint64_t start, bool must_reach,
                        Cursor *caller)
{
    Dump *dump = unwinder->dump;
    Range range = scan_range(dump, start);
    bool in_code = site_of(unwinder, frame)->is_code;
    for (uint64_t slot = range.start; next_code_pointer(unwinder, &slot, range.end);
         slot += dump->arch->word) {
        const Instruction *call = &site_at(unwinder, dump_code_pointer(dump, slot), false)->call;
        Chain chain = call->transfer == CALLS
                          ? assume_caller(unwinder, frame, slot, TRUST_SCAN, caller)
                          : CHAIN_BROKEN;
        if (chain < CHAIN_HOLDS)
            continue;
        Reach reach =
            call->target && in_code
                ? walk_code(unwinder, call->target, frame->registers.pc, frame->exact, true)->reach
                : MAY_REACH;
        if (reach == REACHED || (reach == MAY_REACH && chain == CHAIN_PROVEN && !must_reach &&
                                 !has_rival(unwinder, caller))) {
            caller->after_gap = true;
            return true;
        }
    }
    return false;
}
