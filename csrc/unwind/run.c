#include "unwind/run.h"

#include <signal.h>

#include "unwind/gap.h"
#include "unwind/recover.h"
#include "unwind/return_walk.h"

enum { DEAD_FRAMES_MAX = 256, SAVED_REGISTER_REACH = 64 << 10, GUESSES_MAX = 32 };
enum { SIGNAL_FRAME_MAX = 16 << 10, MOST_SIGNALS = 32 };

/* The frame pointer that its caller is found by, or 0. */
static unsigned fp_of(Unwinder *unwinder, const Cursor *frame)
{
    const Arch *arch = unwinder->arch;
    const Site *site = site_of(unwinder, frame);
    if (site->rules)
        return cfi_needs_register(site->rules, arch->fp)          ? arch->fp
               : cfi_needs_register(site->rules, arch->second_fp) ? arch->second_fp
                                                                  : 0;
    const FrameShape *shape =
        arch->lacks_frame_records ? shape_by_return(unwinder, site->pc, site->exact) : NULL;
    return !shape || !shape->fp_known ? 0 : shape->by_second_fp ? arch->second_fp : arch->fp;
}

bool needs_frame_pointer(Unwinder *unwinder, const Cursor *frame)
{
    return fp_of(unwinder, frame) != 0;
}

static bool is_cut(Dump *dump, Step step, uint64_t sp)
{
    const Segment *stack = dump_stack_at(dump, sp);
    uint8_t last;
    return step == STEP_MEMORY_MISSING && stack && !dump_peek(dump, stack->end - 1, &last, 1);
}

static RunEnd follow(Unwinder *unwinder, Cursor frame, const Map *known, Run *run)
{
    Dump *dump = unwinder->dump;
    for (run->frames.count = 0; run->frames.count < DEAD_FRAMES_MAX;) {
        if (--unwinder->scan_budget <= 0 || !VEC_PUSH(&run->frames, frame))
            return RUN_BROKEN;
        unsigned fp = fp_of(unwinder, &frame);
        bool lacks_fp = fp && !register_known(&frame.registers, fp);
        if (lacks_fp && !dump->arch->lacks_frame_records)
            return RUN_LACKS_REGISTER;
        Cursor *caller = &run->beyond;
        Interruption interruption;
        Step step = step_exactly(unwinder, &frame, caller, &interruption);
        if (step == STEP_OUTERMOST || step == STEP_INTERRUPTED ||
            (step != STEP_DONE && begins_thread(unwinder, &frame)))
            return RUN_HOLDS;
        if (step != STEP_DONE && lacks_fp) /* the function's code does not show its size either */
            return RUN_LACKS_REGISTER;
        if (step != STEP_DONE)
            return step == STEP_SMASHED                              ? RUN_BROKEN
                   : is_cut(dump, step, cursor_sp(unwinder, &frame)) ? RUN_HOLDS
                                                                     : RUN_FADES;
        const Site *site = site_of(unwinder, caller);
        uint64_t sp = cursor_sp(unwinder, caller);
        if (sp <= cursor_sp(unwinder, &frame) ||
            (!begins_coroutine(unwinder, caller) && !caller->exact &&
             check_link(unwinder, &frame, caller->registers.pc) == LINK_REFUTED))
            return RUN_BROKEN;
        if (site->trampoline || (site->is_missing && trampoline_by_stack(dump, sp)))
            return RUN_INTO_SIGNAL_FRAME;
        if (site->is_missing)
            return RUN_INTO_MISSING_CODE;
        if (map_get(known, sp))
            return RUN_JOINS;
        frame = *caller;
    }
    return RUN_HOLDS;
}

/* An outer frame's fp also leads to true callers, but skips some. So require that the frame has the
 * size that its code gives it, or is the function that its caller called. */
static bool is_own_frame_pointer(Unwinder *unwinder, const Cursor *frame, const Cursor *caller)
{
    uint64_t pc = frame->registers.pc;
    Range function;
    if (check_link(unwinder, frame, caller->registers.pc) == LINK_PROVEN ||
        !process_extent_at(unwinder->process, pc - 1, &function))
        return true;
    const FrameShape *shape = &walk_code(unwinder, function.start, pc, false, false)->shape;
    return !shape->sp_known || !shape->fp_known ||
           frame->registers.value[fp_of(unwinder, frame)] + (uint64_t)shape->fp ==
               cursor_sp(unwinder, frame) + (uint64_t)shape->sp;
}

typedef struct {
    uint64_t value[GUESSES_MAX];
    size_t count;
} Guesses;

static bool leads_to_code(Unwinder *unwinder, Cursor frame, uint64_t fp)
{
    Dump *dump = unwinder->dump;
    Cursor caller;
    if (!dump->arch->lacks_frame_records)
        return dump_is_code(dump, dump_peek_code_pointer(dump, fp + dump->arch->word));
    register_set(&frame.registers, fp_of(unwinder, &frame), fp);
    return step_exactly(unwinder, &frame, &caller, &(Interruption){0}) == STEP_DONE;
}

/* Keeps the lowest, in order. */
static void add_guess(Unwinder *unwinder, const Cursor *needy, Range frames, uint64_t fp,
                      Guesses *guesses)
{
    if (fp < frames.start || fp >= frames.end || !leads_to_code(unwinder, *needy, fp))
        return;
    size_t place = 0;
    while (place < guesses->count && guesses->value[place] < fp)
        place++;
    if (place == GUESSES_MAX || (place < guesses->count && guesses->value[place] == fp))
        return;
    guesses->count += guesses->count < GUESSES_MAX;
    memmove(guesses->value + place + 1, guesses->value + place,
            (guesses->count - place - 1) * sizeof fp);
    guesses->value[place] = fp;
}

/* Missing code has either left the frame pointer in its register, or saved it in a frame. */
static Guesses guess_frame_pointers(Unwinder *unwinder, const Cursor *below, uint64_t sp,
                                    const Cursor *needy)
{
    Dump *dump = unwinder->dump;
    const Arch *arch = dump->arch;
    uint64_t lowest = cursor_sp(unwinder, needy);
    unsigned fp = fp_of(unwinder, needy);
    const Registers *live =
        register_known(&below->registers, fp) ? &below->registers : &unwinder->thread->registers;
    const Segment *stack = dump_stack_at(dump, lowest);
    Range frames = {lowest, stack ? stack->end : 0};
    Guesses guesses = {0};
    add_guess(unwinder, needy, frames, live->value[fp], &guesses);
    uint64_t at =
        sp - min_u64(sp - live->value[arch->sp], SAVED_REGISTER_REACH) / arch->word * arch->word;
    for (; at < sp && unwinder->scan_budget-- > 0; at += arch->word)
        add_guess(unwinder, needy, frames, dump_peek_word(dump, at), &guesses);
    return guesses;
}

void follow_run(Unwinder *unwinder, const Cursor *below, const Cursor *first, const Map *known,
                Run *run)
{
    if ((run->end = follow(unwinder, *first, known, run)) != RUN_LACKS_REGISTER)
        return;
    size_t needy = run->frames.count - 1;
    Guesses guesses =
        guess_frame_pointers(unwinder, below, cursor_sp(unwinder, first), VEC_LAST(&run->frames));
    unsigned fp = fp_of(unwinder, VEC_LAST(&run->frames));
    /* Where it may point anywhere in a frame, a wrong one easily leads to some pointer into missing
     * code. So first try for a readable caller. */
    size_t strict = unwinder->arch->lacks_frame_records ? guesses.count : 0;
    for (size_t i = 0; i < strict + guesses.count; i++) {
        Cursor guess = *first;
        register_set(&guess.registers, fp, guesses.value[i < strict ? i : i - strict]);
        run->end = follow(unwinder, guess, known, run);
        const Cursor *frames = run->frames.items;
        if (run->end >= RUN_HOLDS && needy + (i < strict) < run->frames.count &&
            is_own_frame_pointer(unwinder, &frames[needy],
                                 needy + 1 < run->frames.count ? &frames[needy + 1] : &run->beyond))
            return;
    }
    run->end = RUN_BROKEN;
}

bool is_signal_frame_alive(Unwinder *unwinder, uint64_t sp)
{
    Dump *dump = unwinder->dump;
    uint64_t pc = dump_code_pointer(dump, sp - dump->arch->word);
    Cursor frame = cursor_at(unwinder, pc, sp, TRUST_CONTEXT), interrupted;
    Interruption interruption;
    if (step_exactly(unwinder, &frame, &interrupted, &interruption) != STEP_INTERRUPTED)
        return false;
    /* A struct sigaction holds the trampoline's address too. */
    if (!dump_stack_at(dump, cursor_sp(unwinder, &interrupted)) ||
        (dump->arch->signal_frame_at && !trampoline_by_stack(dump, sp)))
        return false;
    /* While a handler runs, more signals are blocked than in the mask saved in its frame. A nearly
     * full mask proves nothing: libc blocks all signals in fork and raise. */
    uint64_t now = unwinder->thread->blocked_signals,
             then = dump_word(dump, sp + dump->arch->saved_signal_mask);
    if (dump->arch->saved_signal_mask && now != then && (now & then) == then &&
        __builtin_popcountll(now) < MOST_SIGNALS)
        return true;
    /* Nothing else runs on an alternate stack, and a handler seldom returns from a fault. */
    int number = interruption.signal.number ?: interruption.last_fault.number;
    return cursor_sp(unwinder, &interrupted) - sp > SIGNAL_FRAME_MAX || number == SIGSEGV ||
           number == SIGBUS || number == SIGILL || number == SIGFPE || number == SIGABRT ||
           (number && number == dump->signal.number);
}
