#include "unwind/back_chain.h"

#include "unwind/exits.h"
#include "unwind/recover.h"

static bool can_return_to(Unwinder *unwinder, const Cursor *frame, uint64_t address)
{
    return site_at(unwinder, address, false)->is_code &&
           check_link(unwinder, frame, address) != LINK_REFUTED;
}

/* Whether the caller's own rules agree with the chain about the size of its frame. */
static bool fits_rules(Unwinder *unwinder, const Cursor *caller)
{
    Cursor next;
    Interruption interruption;
    Step step = step_exactly(unwinder, caller, &next, &interruption);
    return step == STEP_INTERRUPTED ||
           (step == STEP_DONE &&
            cursor_sp(unwinder, &next) == dump_word(unwinder->dump, cursor_sp(unwinder, caller)) &&
            check_link(unwinder, caller, next.registers.pc) != LINK_REFUTED);
}

/* The frame that the one at `sp` returns to. Its sp is 0 if the chain does not go on. */
static Cursor follow_chain(Unwinder *unwinder, uint64_t sp)
{
    Dump *dump = unwinder->dump;
    uint64_t above = dump_word(dump, sp);
    if (above <= sp || !is_above_on_stack(dump, above, sp))
        return (Cursor){0};
    return cursor_at(unwinder, dump_code_pointer(dump, above + dump->arch->back_chain_link), above,
                     TRUST_FRAME_POINTER);
}

/* If the link register points into other code than the innermost function's, that has called
 * nothing yet. It may have a frame or not. */
static bool step_by_link(Unwinder *unwinder, const Cursor *frame, const Cursor *chained,
                         Cursor *caller)
{
    uint64_t link = frame->registers.value[unwinder->arch->link];
    const Site *site = site_at(unwinder, link, false);
    if (site->is_missing || !can_return_to(unwinder, frame, link) ||
        !(site_of(unwinder, frame)->is_missing || site->rules || site->trampoline))
        return false;
    Cursor framed = cursor_at(unwinder, link, cursor_sp(unwinder, chained), TRUST_SCAN);
    *caller = cursor_at(unwinder, link, cursor_sp(unwinder, frame), TRUST_SCAN);
    if (cursor_sp(unwinder, chained) && !fits_rules(unwinder, caller) &&
        (chained->registers.pc == link || fits_rules(unwinder, &framed)))
        *caller = framed;
    return true;
}

Outcome step_by_back_chain(Unwinder *unwinder, const Cursor *frame, Cursor *caller)
{
    uint64_t sp = cursor_sp(unwinder, frame), next;
    Cursor chained = follow_chain(unwinder, sp);
    if (frame->exact && step_by_link(unwinder, frame, &chained, caller))
        return FOUND;
    /* In an epilogue the frame is gone before the link register is restored. */
    *caller =
        cursor_at(unwinder, dump_code_pointer(unwinder->dump, sp + unwinder->arch->back_chain_link),
                  sp, TRUST_SCAN);
    if (frame->exact && site_of(unwinder, caller)->rules &&
        can_return_to(unwinder, frame, caller->registers.pc) &&
        may_exit(exits_of_call(unwinder, caller->registers.pc)) && fits_rules(unwinder, caller))
        return FOUND;
    /* A leaf with a frame does not save the link, so its slot may hold a stale address. Unless that
     * is confirmed, leave the caller out. The slot of a function that has made a call is reliable.
     */
    uint64_t pc = chained.registers.pc;
    bool is_doubtful = frame->exact && pc != frame->registers.value[unwinder->arch->link];
    bool skips = is_doubtful && cursor_sp(unwinder, &chained) &&
                 !(can_return_to(unwinder, frame, pc) &&
                   (check_link(unwinder, frame, pc) == LINK_PROVEN ||
                    (site_at(unwinder, pc, false)->rules && fits_rules(unwinder, &chained))));
    if (skips)
        chained = follow_chain(unwinder, sp = cursor_sp(unwinder, &chained));
    const Site *site = site_of(unwinder, &chained);
    if (!site->is_code || (!is_doubtful && !can_return_to(unwinder, frame, chained.registers.pc))) {
        bool is_read = dump_read_uint(unwinder->dump, cursor_sp(unwinder, &chained) ?: sp,
                                      unwinder->arch->word, &next);
        return is_read && !next && !chained.registers.pc ? STACK_ENDS : NOT_FOUND;
    }
    *caller = chained;
    caller->after_gap = is_doubtful;
    caller->is_unsure = is_doubtful && site_of(unwinder, frame)->is_missing && !site->is_missing &&
                        !site->trampoline && !exits_of_call(unwinder, chained.registers.pc)->count;
    return FOUND;
}
