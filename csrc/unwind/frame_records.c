#include "unwind/frame_records.h"

#include "unwind/exits.h"
#include "unwind/gap.h"
#include "unwind/recover.h"
#include "unwind/run.h"

enum { RECORDS_MAX = 64, STACK_ALIGNMENT = 16, FRAME_SEARCHED = 4096 };

RecordChain follow_records(Unwinder *unwinder, const Cursor *frame)
{
    Dump *dump = unwinder->dump;
    uint64_t word = dump->arch->word, floor = cursor_sp(unwinder, frame);
    RecordChain chain = {0};
    if (dump->arch->lacks_frame_records)
        return chain;
    for (uint64_t record = cursor_fp(unwinder, frame);
         is_above_on_stack(dump, record, floor) && chain.missing_frames < RECORDS_MAX;
         floor = record + 2 * word, record = dump_word(dump, record)) {
        const Site *site = site_at(unwinder, dump_code_pointer(dump, record + word), false);
        if (!site->is_missing) {
            chain.readable_slot =
                site->call.transfer == CALLS || site->trampoline ? record + word : 0;
            break;
        }
        chain.missing_frames++;
    }
    return chain;
}

Cursor step_by_record(Unwinder *unwinder, const Cursor *frame)
{
    Dump *dump = unwinder->dump;
    const Arch *arch = dump->arch;
    uint64_t record = cursor_fp(unwinder, frame);
    uint64_t word = arch->word;
    Cursor caller = cursor_at(unwinder, dump_code_pointer(dump, record + word), record + 2 * word,
                              TRUST_FRAME_POINTER);
    register_set(&caller.registers, arch->fp, dump_word(dump, record));
    return caller;
}

/* A frame record may lie anywhere in its frame, so it gives only a lower bound for the caller's sp.
 * The caller's own record and unwind rules give the exact value. */
static bool find_stack_pointer(Unwinder *unwinder, const Cursor *frame, Cursor *caller)
{
    const Arch *arch = unwinder->arch;
    const Site *site = site_at(unwinder, caller->registers.pc, false);
    uint64_t floor = cursor_sp(unwinder, caller), fp = cursor_fp(unwinder, caller), offset;
    if (site->trampoline) { /* the kernel's record lies above its signal frame */
        while (cursor_sp(unwinder, caller) < min_u64(fp, floor + FRAME_SEARCHED) &&
               !trampoline_by_stack(unwinder->dump, cursor_sp(unwinder, caller)))
            caller->registers.value[arch->sp] += STACK_ALIGNMENT;
        return trampoline_by_stack(unwinder->dump, cursor_sp(unwinder, caller));
    }
    if (!site->rules || begins_thread(unwinder, caller) ||
        cfi_needs_register(site->rules, arch->fp))
        return true;
    CLEANUP(run_free) Run run = {0};
    if (cfi_save_offset(arch, site->rules, arch->fp, &offset) && fp - offset >= floor) {
        register_set(&caller->registers, arch->sp, fp - offset);
        follow_run(unwinder, frame, caller, &(Map){0}, &run);
        if (run.end >= RUN_FADES)
            return true;
    }
    /* It was built without frame pointers. */
    for (uint64_t sp = floor; sp - floor < FRAME_SEARCHED; sp += STACK_ALIGNMENT) {
        register_set(&caller->registers, arch->sp, sp);
        follow_run(unwinder, frame, caller, &(Map){0}, &run);
        if (run.end >= RUN_HOLDS && run.frames.count > 1 &&
            check_link(unwinder, caller, run.frames.items[1].registers.pc) == LINK_PROVEN)
            return true;
    }
    return false;
}

bool cross_by_records(Unwinder *unwinder, const Cursor *frame, Cursor *caller)
{
    Dump *dump = unwinder->dump;
    const Registers *registers = &frame->registers;
    RecordChain chain = follow_records(unwinder, frame);
    bool has_record = chain.missing_frames || chain.readable_slot;
    if (has_record)
        *caller = step_by_record(unwinder, frame);
    /* If the link register still points into readable code, the missing function has called nothing
     * yet. */
    uint64_t link = registers->value[dump->arch->link] & dump->code_mask;
    if (frame->exact && may_exit(exits_of_call(unwinder, link)) &&
        !(has_record && caller->registers.pc == link)) {
        *caller = cursor_at(unwinder, link, cursor_sp(unwinder, frame), TRUST_SCAN);
        register_set(&caller->registers, dump->arch->fp, cursor_fp(unwinder, frame));
        return find_stack_pointer(unwinder, frame, caller);
    }
    /* A leaf function without a record is skipped, so mark a gap. */
    caller->after_gap = frame->exact && caller->registers.pc != link;
    if (chain.missing_frames || !has_record)
        return has_record;
    if (!site_at(unwinder, caller->registers.pc, false)->trampoline &&
        !may_exit(exits_of_call(unwinder, caller->registers.pc)))
        caller->after_gap = caller->is_unsure = true;
    return find_stack_pointer(unwinder, frame, caller);
}
