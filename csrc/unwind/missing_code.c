#include "unwind/missing_code.h"

#include "dump/runtimes.h"
#include "unwind/frame_records.h"
#include "unwind/lazy_binding.h"
#include "unwind/verdict.h"

enum { FUNCTION_ALIGNMENT = 16 };

/* The handler itself is in missing code, or has left by a tail call. */
static bool find_signal_frame(Gap *gap, uint64_t end, Cursor *caller)
{
    Unwinder *unwinder = gap->unwinder;
    Dump *dump = unwinder->dump;
    Footprint found;
    for (size_t i = 0; nth_code_word(gap, i, end, &found); i++) {
        uint64_t address = found.address, sp = found.slot + dump->arch->word;
        const Site *site = site_at(unwinder, address, false);
        if ((site->trampoline || (site->is_missing && trampoline_by_stack(dump, sp))) &&
            is_signal_frame_alive(unwinder, sp)) {
            *caller = cursor_at(unwinder, address, sp, TRUST_SCAN);
            caller->after_gap = true;
            return true;
        }
    }
    return false;
}

/* Keeps only sp and fp: other registers may have been restored from a stale frame. */
static Cursor resume_at(Gap *gap, const Verdict *verdict, const RecordChain *records)
{
    const Arch *arch = gap->dump->arch;
    Cursor caller = verdict->contender->cursor;
    caller.registers.known &=
        1U << arch->sp | 1U << arch->fp | (arch->second_fp ? 1U << arch->second_fp : 0);
    bool by_record = verdict->contender->slot == records->readable_slot && !verdict->is_unsure;
    caller.trust = by_record ? TRUST_FRAME_POINTER : TRUST_SCAN;
    caller.after_gap = !by_record && !is_just_pushed(gap, verdict->contender->slot);
    caller.is_unsure = verdict->is_unsure;
    return caller;
}

static bool search_gap(Gap *gap, Cursor *caller)
{
    Unwinder *unwinder = gap->unwinder;
    RecordChain records = follow_records(unwinder, gap->frame);
    if (records.missing_frames && gap->frame->trust == TRUST_FRAME_POINTER &&
        (records.missing_frames > 1 || records.readable_slot)) {
        *caller = step_by_record(unwinder, gap->frame);
        return true;
    }
    CLEANUP(contenders_free) Contenders contenders = {0};
    Verdict verdict;
    if (!find_contenders(gap, &contenders) || !weigh_contenders(gap, &contenders, &verdict))
        return false;
    const Contender *believed = verdict.contender;
    uint64_t end = believed ? believed->slot : gap->range.end;
    const Cursor *stranded = &contenders.stranded;
    /* While an exception is thrown, libgcc keeps a copy of the chosen return address lower down.
     * That is no second call. */
    bool is_stranded = stranded->registers.pc && return_slot(unwinder, stranded) < end &&
                       !(believed && believed->cursor.registers.pc == stranded->registers.pc);
    if (find_signal_frame(gap, is_stranded ? return_slot(unwinder, stranded) : end, caller))
        return true;
    if (is_stranded) {
        *caller = *stranded;
        caller->after_gap = true;
        return true;
    }
    if (believed ? records.missing_frames && records.readable_slot == believed->slot
                 : records.missing_frames > 1)
        *caller = step_by_record(unwinder, gap->frame);
    else if (believed)
        *caller = resume_at(gap, &verdict, &records);
    return believed || records.missing_frames > 1;
}

enum { WEAK = 1, LINKED, SAVED_BELOW = 2 };

/* How well the callers follow from the first frame of `run`, whose sp is a guess; 0 if they do not.
 * A single frame that returns into missing code says little, as any pointer into libc passes. */
static int support_for(const Gap *gap, const Run *run)
{
    if (run->end < RUN_HOLDS)
        return 0;
    const Cursor *first = run->frames.items;
    uint64_t slot = return_slot(gap->unwinder, first);
    bool is_saved =
        slot >= gap->range.start && dump_code_pointer(gap->dump, slot) == first->registers.pc;
    return (run->frames.count > 1 || run->end != RUN_INTO_MISSING_CODE ? LINKED : WEAK) +
           (is_saved ? SAVED_BELOW : 0);
}

/* If the link register points into readable code, the missing function has called nothing yet. It
 * may have made a frame all the same, so find the sp from which the callers follow best. */
static bool step_by_link(Gap *gap, Cursor *caller)
{
    enum { LEAF_FRAME_MAX = 512, FRAME_MAX = 16 << 10 };
    Unwinder *unwinder = gap->unwinder;
    const Arch *arch = unwinder->arch;
    const Cursor *frame = gap->frame;
    uint64_t link = frame->registers.value[arch->link] & gap->dump->code_mask;
    if (arch->pushed_by_call || !frame->exact || !may_exit(exits_of_call(unwinder, link)))
        return false;
    CLEANUP(run_free) Run run = {0};
    int best = 0;
    uint64_t lowest = cursor_sp(unwinder, frame);
    for (uint64_t sp = lowest + -lowest % arch->call_alignment; sp - lowest <= FRAME_MAX;
         sp += arch->call_alignment) {
        /* Further up, only a saved copy of the link can be better evidence. */
        if ((sp - lowest > LEAF_FRAME_MAX || best >= LINKED) &&
            dump_peek_code_pointer(gap->dump, sp - arch->word) != link)
            continue;
        Cursor guess = cursor_at(unwinder, link, sp, TRUST_SCAN);
        follow_run(unwinder, frame, &guess, &(Map){0}, &run);
        int support = support_for(gap, &run);
        if (support > best) {
            best = support;
            *caller = run.frames.items[0]; /* with its frame pointer, if it needs one */
        }
    }
    return best != 0;
}

/* makecontext makes a coroutine return to the start of __start_context, which is aligned like any
 * function on x86 and AArch64. */
static bool begins_coroutine(const Gap *gap)
{
    return gap->called_back && !gap->is_own_stack && is_c_library(gap->module) &&
           (gap->frame->registers.pc % FUNCTION_ALIGNMENT == 0 ||
            gap->dump->arch->lacks_frame_records);
}

Outcome cross_missing_code(Unwinder *unwinder, const Cursor *frame, bool called_back,
                           Cursor *caller)
{
    CLEANUP(gap_free) Gap gap = gap_above(unwinder, frame, called_back);
    *caller = (Cursor){0};
    bool found = unwinder->arch->keeps_frame_records
                     ? cross_by_records(unwinder, frame, caller)
                     : step_by_link(&gap, caller) || step_out_of_binder(&gap, caller) ||
                           search_gap(&gap, caller);
    return found                                                           ? FOUND
           : is_at_thread_start(unwinder, frame) || begins_coroutine(&gap) ? STACK_ENDS
                                                                           : NOT_FOUND;
}
