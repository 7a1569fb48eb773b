#include "unwind/back_chain.h"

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

Outcome step_by_back_chain(Unwinder *unwinder, const Cursor *frame, Cursor *caller)
{
    Dump *dump = unwinder->dump;
    const Arch *arch = dump->arch;
    uint64_t sp = cursor_sp(unwinder, frame), above, link = frame->registers.value[arch->link];
    if (!dump_read_uint(dump, sp, arch->word, &above))
        return NOT_FOUND;
    bool is_chained = above > sp && is_above_on_stack(dump, above, sp);
    uint64_t saved = is_chained ? dump_code_pointer(dump, above + arch->back_chain_link) : 0;
    /* The innermost function may have no frame, or may not have saved the link register. If that
     * points into other code than its own, it has called nothing yet. */
    const Site *linked = site_at(unwinder, link, false);
    bool is_fresh = frame->exact && register_known(&frame->registers, arch->link) &&
                    !linked->is_missing && can_return_to(unwinder, frame, link) &&
                    (site_of(unwinder, frame)->is_missing || linked->rules || linked->trampoline);
    if (is_fresh) {
        *caller = cursor_at(unwinder, link, is_chained && saved == link ? above : sp, TRUST_SCAN);
        Cursor framed = cursor_at(unwinder, link, above, TRUST_SCAN);
        if (is_chained && !fits_rules(unwinder, caller) && fits_rules(unwinder, &framed))
            *caller = framed;
        return FOUND;
    }
    if (!is_chained || !can_return_to(unwinder, frame, saved))
        return !above || (is_chained && !saved && !dump_word(dump, above)) ? STACK_ENDS : NOT_FOUND;
    *caller = cursor_at(unwinder, saved, above, TRUST_FRAME_POINTER);
    caller->after_gap = frame->exact && saved != link;
    return FOUND;
}
