#include "unwind/step.h"

#include "unwind/return_walk.h"
#include "unwind/v8_frames.h"
#include "unwind/vsyscall.h"

Link check_link(Unwinder *unwinder, const Cursor *frame, uint64_t return_address)
{
    Process *process = unwinder->process;
    const Site *site = site_at(unwinder, return_address, false);
    if (site->trampoline)
        return LINK_POSSIBLE;
    /* Generated code may push a return address and jump. */
    if (site->call.transfer == UNREADABLE || (site->is_code && site->call.transfer != CALLS &&
                                              !dump_module_at(process->dump, return_address)))
        return LINK_UNCHECKED;
    if (site->call.transfer != CALLS)
        return LINK_REFUTED;
    uint64_t entry = site->call.target ?: destination_of(process, &site->call);
    if (!entry)
        return LINK_POSSIBLE;
    Reach reach = walk_code(unwinder, entry, frame->registers.pc, frame->exact, false)->reach;
    if (reach == REACHED)
        return LINK_PROVEN;
    /* Generated code is patched as it runs. */
    return reach == MAY_REACH || !dump_module_at(process->dump, entry) ? LINK_POSSIBLE
                                                                       : LINK_REFUTED;
}

static bool is_return_address(Unwinder *unwinder, uint64_t pc)
{
    const Site *site = site_at(unwinder, pc, false);
    return site->is_code && (site->call.transfer != UNDECODABLE || site->trampoline ||
                             site->is_planted || !dump_module_at(unwinder->dump, pc) ||
                             (site->rules && cfi_is_signal_frame(site->rules)));
}

/* 0 if no symbol says. */
static uint64_t entry_of_function(Process *process, uint64_t address)
{
    Binary *image = process_jit_image(process, address);
    const Symbol *generated = image ? binary_function_at(image, address) : NULL;
    if (generated)
        return generated->start;
    Range function;
    const char *name = process_function_at(process, address, &function);
    if (name && strstr(name, ".cold"))
        return process_hot_part(process, address, name);
    return name ? function.start : 0;
}

/* Gives the caller the value that it had in a register, from `slot` if that is not 0. */
static void restore(Dump *dump, unsigned number, uint64_t slot, const Cursor *frame, Cursor *caller)
{
    uint64_t value = frame->registers.value[number];
    if (slot ? dump_read_uint(dump, slot, dump->arch->word, &value)
             : register_known(&frame->registers, number))
        register_set(&caller->registers, number, value);
}

static bool apply_shape(const Unwinder *unwinder, const FrameShape *shape, const Cursor *frame,
                        Cursor *caller)
{
    Dump *dump = unwinder->dump;
    const Arch *arch = dump->arch;
    const Registers *registers = &frame->registers;
    uint64_t entry_sp, pc = registers->value[arch->link];
    unsigned fp = shape->by_second_fp ? arch->second_fp : arch->fp;
    if (shape->sp_known && shape->sp >= 0)
        entry_sp = cursor_sp(unwinder, frame) + (uint64_t)shape->sp;
    else if (shape->fp_known && register_known(registers, fp))
        entry_sp = registers->value[fp] + (uint64_t)shape->fp;
    else
        return false;
    if (arch->pushed_by_call || shape->link_saved
            ? !dump_read_uint(dump, entry_sp - (uint64_t)shape->saved_link, arch->word, &pc)
            : !register_known(registers, arch->link))
        return false;
    *caller =
        cursor_at(unwinder, pc & dump->code_mask, entry_sp + arch->pushed_by_call,
                  shape->fp_known && !arch->lacks_frame_records ? TRUST_FRAME_POINTER : TRUST_SCAN);
    restore(dump, arch->fp, shape->fp_saved ? entry_sp - (uint64_t)shape->saved_fp : 0, frame,
            caller);
    if (arch->second_fp)
        restore(dump, arch->second_fp,
                shape->second_fp_saved ? entry_sp - (uint64_t)shape->saved_second_fp : 0, frame,
                caller);
    return true;
}

bool step_by_shape(Unwinder *unwinder, const FrameShape *shape, const Cursor *frame, Cursor *caller)
{
    bool stepped = apply_shape(unwinder, shape, frame, caller);
    if (!unwinder->arch->lacks_frame_records || !shape->sp_known || !shape->fp_known)
        return stepped;
    /* The walk may have taken a path without the function's alloca, as in glibc's __libc_message.
     * But what looks like a frame pointer may only point to a variable. So let the calls decide. */
    FrameShape by_fp = *shape;
    by_fp.sp_known = false;
    Cursor other;
    if (!apply_shape(unwinder, &by_fp, frame, &other) ||
        (stepped && cursor_sp(unwinder, &other) <= cursor_sp(unwinder, caller)))
        return stepped;
    Link link = check_link(unwinder, frame, other.registers.pc);
    if (link == LINK_REFUTED ||
        (stepped && link < check_link(unwinder, frame, caller->registers.pc)))
        return stepped;
    *caller = other;
    return true;
}

static Step step_by_code(Unwinder *unwinder, const Cursor *frame, Cursor *caller)
{
    uint64_t pc = frame->registers.pc;
    uint64_t entry = entry_of_function(unwinder->process, cursor_address(frame));
    const FrameShape *shape =
        entry ? &walk_code(unwinder, entry, pc, frame->exact, false)->shape : NULL;
    bool stepped = shape && step_by_shape(unwinder, shape, frame, caller);
    /* clang for ARM32 does not save the link before a call that never returns, as of abort. */
    if (shape && unwinder->arch->skips_saves && !frame->exact && shape->sp_known &&
        !shape->link_saved)
        return STEP_LINK_LOST;
    /* JIT code may switch stacks before it returns, so follow only a module's code to its
     * return. A back chain is more reliable than that. */
    if (!stepped &&
        !(dump_module_at(unwinder->dump, pc) && !unwinder->arch->back_chain_link &&
          step_by_shape(unwinder, shape_by_return(unwinder, pc, frame->exact), frame, caller)))
        return STEP_UNKNOWN;
    bool holds = site_at(unwinder, caller->registers.pc, false)->is_planted ||
                 check_link(unwinder, frame, caller->registers.pc) != LINK_REFUTED;
    /* Where much of libc has neither rules nor symbols, a walk to a return is more often wrong than
     * the stack is: it may have run on past a call that never returns. */
    return holds                                             ? STEP_DONE
           : !stepped && unwinder->arch->lacks_frame_records ? STEP_UNKNOWN
                                                             : STEP_SMASHED;
}

static Step step_by_rules(Unwinder *unwinder, const Site *site, const Cursor *frame, Cursor *caller)
{
    const FrameRules *rules = site->rules;
    *caller = (Cursor){.trust = TRUST_CFI, .exact = cfi_is_signal_frame(rules)};
    switch (cfi_step(unwinder->dump, rules, &frame->registers, &caller->registers)) {
    case CFI_DONE:
        if (unwinder->arch->back_chain_link && !caller->registers.pc &&
            !dump_word(unwinder->dump, cursor_sp(unwinder, caller)))
            return STEP_OUTERMOST;
        return caller->exact || is_return_address(unwinder, caller->registers.pc) ? STEP_DONE
                                                                                  : STEP_SMASHED;
    case CFI_OUTERMOST:
        return STEP_OUTERMOST;
    case CFI_MEMORY_MISSING:
        return STEP_MEMORY_MISSING;
    default:
        return STEP_UNKNOWN;
    }
}

/* ARM's index is wrong in a prologue. And there a function that never returns, such as abort,
 * overwrites its caller's frame pointer with no rule to say so. */
static bool needs_second_opinion(const Arch *arch, const Site *site)
{
    return site->rules && ((site->exact && cfi_is_only_for_calls(site->rules)) ||
                           (arch->skips_saves && !cfi_needs_register(site->rules, arch->sp)));
}

Step step_exactly(Unwinder *unwinder, const Cursor *frame, Cursor *caller,
                  Interruption *interruption)
{
    Process *process = unwinder->process;
    const Site *site = site_of(unwinder, frame);
    uint64_t sp = cursor_sp(unwinder, frame);
    const Trampoline *trampoline = site->trampoline;
    if (site->call.transfer == UNREADABLE)
        trampoline = trampoline_by_stack(process->dump, sp);
    if (trampoline) {
        if (!read_interruption(process, trampoline, sp, interruption))
            return STEP_MEMORY_MISSING;
        *caller = (Cursor){interruption->registers, TRUST_CONTEXT, .exact = true};
        return STEP_INTERRUPTED;
    }
    const RuntimeSteps *runtime = unwinder->runtime;
    Step own = runtime ? runtime->step(runtime->context, unwinder, frame, caller) : STEP_UNKNOWN;
    if (own != STEP_UNKNOWN)
        return own;
    if (site->is_planted)
        return STEP_OUTERMOST;
    Registers outside;
    if (frame->exact && step_out_of_vsyscall(process, &frame->registers, &outside)) {
        *caller = (Cursor){outside, TRUST_SCAN};
        return STEP_DONE;
    }
    if (!site->rules && !frame->exact &&
        step_out_of_v8_builtin(process, &frame->registers, &outside)) {
        *caller = (Cursor){outside, TRUST_FRAME_POINTER};
        return STEP_DONE;
    }
    Step step = site->rules ? step_by_rules(unwinder, site, frame, caller) : STEP_UNKNOWN;
    if (((step == STEP_DONE || step == STEP_OUTERMOST) &&
         !needs_second_opinion(unwinder->arch, site)) ||
        !site->is_code)
        return step;
    /* Hand-written rules can be wrong, and right ones can need a register that was overwritten. */
    Cursor by_code;
    Step second = step_by_code(unwinder, frame, &by_code);
    if (step == STEP_DONE &&
        (second != STEP_DONE || (by_code.registers.pc == caller->registers.pc &&
                                 cursor_sp(unwinder, &by_code) == cursor_sp(unwinder, caller))))
        return step;
    if (second == STEP_DONE || (second == STEP_SMASHED && step != STEP_SMASHED)) {
        *caller = by_code;
        return second;
    }
    return second == STEP_LINK_LOST ? second : step;
}
