#include "languages/go/steps.h"

#include "base/text.h"
#include "languages/go/goroutines.h"

bool go_step_on_stack(Dump *dump, const GoCode *code, GoFrame *frame)
{
    const Arch *arch = dump->arch;
    uint64_t entry_sp = frame->sp + (uint32_t)code->frame_size, pc = frame->link;
    /* With a link register, the return address is saved at the bottom of the frame. */
    uint64_t slot = arch->pushed_by_call             ? entry_sp
                    : code->kind == CODE_CALLED_BY_C ? entry_sp - arch->word
                                                     : frame->sp;
    if ((arch->pushed_by_call || code->frame_size) && !dump_read_uint(dump, slot, arch->word, &pc))
        return false;
    *frame = (GoFrame){pc & dump->code_mask, entry_sp + arch->pushed_by_call,
                       .exact = code->kind == CODE_INJECTED};
    if (frame->exact && !arch->pushed_by_call) {
        /* The signal handler saved the link register of the function that it interrupted. */
        frame->link = dump_word(dump, frame->sp);
        frame->sp += arch->go.injected_frame ?: arch->word;
    }
    return true;
}

Cursor cursor_of(const Unwinder *unwinder, GoFrame frame, Trust trust)
{
    Cursor cursor = cursor_at(unwinder, frame.pc, frame.sp, trust);
    cursor.exact = frame.exact;
    if (frame.link && !unwinder->arch->pushed_by_call)
        register_set(&cursor.registers, unwinder->arch->link, frame.link);
    return cursor;
}

static Range stack_of(Dump *dump, uint64_t g)
{
    uint64_t word = dump->arch->word;
    return (Range){dump_word(dump, g + G_STACK_LOW * word),
                   dump_word(dump, g + G_STACK_HIGH * word)};
}

/* The first field of an m is g0, the goroutine that stands for its thread's stack. */
static void list_switched(Go *go)
{
    Dump *dump = go->process->dump;
    go->switched_are_listed = true;
    VEC_EACH (attached, &go->attached) {
        Goroutine *goroutine = attached->goroutine;
        if (!goroutine->has_thread || goroutine->status == G_SYSCALL)
            continue;
        uint64_t g0 = dump_word(dump, goroutine->m), tid;
        VEC_ADD(&go->switched, (Attached){stack_of(dump, g0), goroutine});
        if (dump_read_uint(dump, goroutine->m + goroutine->module->layout->tid, 8, &tid))
            map_add(&go->switched_by_tid, tid, goroutine);
    }
    if (!VEC_SORT(&go->switched))
        go->switched.count = 0;
}

/* The runtime only estimates the bounds of a stack that C made, and a debugger outside a container
 * sees other thread ids. So either may tell. */
static const Goroutine *goroutine_served_at(Go *go, const Thread *thread, uint64_t sp)
{
    if (!go->switched_are_listed)
        list_switched(go);
    const Attached *found = VEC_FLOOR(&go->switched, sp);
    if (found && stack_holds(found->stack, sp))
        return found->goroutine;
    return thread ? map_get(&go->switched_by_tid, (uint64_t)thread->tid) : NULL;
}

/* asmcgocall leaves two words on the thread's stack, in an order that depends on the processor: the
 * goroutine and the depth of its stack, or else 0 and the old sp. */
static uint64_t sp_before_c_call(Dump *dump, const GoModule *module, uint64_t sp)
{
    const Arch *arch = dump->arch;
    if (!module->layout)
        return 0;
    sp += (module->layout->minor < 22 ? arch->go.old_c_call : 0) ?: arch->go.c_call;
    const uint64_t saved[] = {dump_word(dump, sp), dump_word(dump, sp + arch->word)};
    for (size_t i = 0; i < COUNT_OF(saved); i++) {
        if (!saved[i])
            return saved[!i];
        if (is_goroutine(dump, saved[i]))
            return stack_of(dump, saved[i]).end - saved[!i];
    }
    return 0;
}

/* cgocallback has one frame on the goroutine's stack and one on the thread's, which leads on to C.
 * The innermost of those is at g0's saved sp, and each holds the sp of the next. */
static uint64_t sp_before_callback(Dump *dump, Attached *attached, uint64_t sp)
{
    const Arch *arch = dump->arch;
    uint64_t word = arch->word, g0 = dump_word(dump, attached->goroutine->m);
    /* A panic runs the deferred call that takes those frames off that list. */
    if (dump_word(dump, attached->goroutine->address + G_PANIC * word))
        return 0;
    if (!attached->callback_sp || sp < attached->callback_sp)
        attached->callback_system_sp = dump_word(dump, g0 + G_SAVED_SP * word);
    else if (sp > attached->callback_sp)
        attached->callback_system_sp =
            dump_word(dump, attached->callback_system_sp + (arch->pushed_by_call ? 0 : 2 * word));
    attached->callback_sp = sp;
    return attached->callback_system_sp;
}

/* A function such as nanotime1 switches stacks to call the vDSO, but keeps its frame pointer. */
static uint64_t sp_by_frame_pointer(const Arch *arch, const GoCode *code, uint64_t fp)
{
    return fp ? fp + arch->word - (arch->pushed_by_call ? (uint32_t)code->frame_size : 0) : 0;
}

/* The sp that the frame had before it changed stacks, or 0. */
static uint64_t original_sp(Go *go, const Unwinder *unwinder, const GoCode *code,
                            const Cursor *frame)
{
    Dump *dump = unwinder->dump;
    uint64_t sp = cursor_sp(unwinder, frame);
    Attached *own = attached_at(go, sp);
    const Goroutine *served;
    switch (code->kind) {
    case CODE_SYSTEM_STACK:
        served = own || frame->exact ? NULL : goroutine_served_at(go, unwinder->thread, sp);
        return own ? sp : served ? served->saved.sp : 0;
    case CODE_CALLS_C:
        return own            ? sp
               : frame->exact ? 0
                              : sp_before_c_call(dump, go_module_at(go, cursor_address(frame)), sp);
    case CODE_CALLBACK:
        return own && !frame->exact ? sp_before_callback(dump, own, sp) : sp;
    case CODE_SETS_SP:
        return code->frame_size ? sp_by_frame_pointer(dump->arch, code, cursor_fp(unwinder, frame))
               : frame->exact   ? sp
                                : 0;
    default:
        return sp;
    }
}

/* morestack has no frame. The goroutine's saved one is that of its caller, still in its prologue.
 */
static Step step_from_more_stack(Go *go, Unwinder *unwinder, const Cursor *frame, Cursor *caller)
{
    const Goroutine *served =
        frame->exact ? NULL : goroutine_served_at(go, unwinder->thread, cursor_sp(unwinder, frame));
    /* After a preemption the thread has moved on to the scheduler. */
    if (!served || go_code_at(go, served->saved.pc, false)->frame_size != 0)
        return go->has_list && !frame->exact ? STEP_OUTERMOST : STEP_OTHER_STACK;
    *caller = cursor_of(unwinder, served->saved, TRUST_CFI);
    caller->is_on_other_stack = true;
    return STEP_DONE;
}

/* Goes on with the goroutine's own frames where those of C are lost. cgocallback "returns" to where
 * the goroutine had left its stack: a stand-in for asmcgocall, or else goexit. */
static Step step_over_c_frames(Go *go, Unwinder *unwinder, const GoCode *code, const Cursor *frame,
                               Cursor *caller)
{
    GoFrame next = {frame->registers.pc, cursor_sp(unwinder, frame)};
    if (!attached_at(go, next.sp) || !go_step_on_stack(unwinder->dump, code, &next))
        return STEP_OTHER_STACK;
    code = go_code_at(go, next.pc, true);
    if (code->kind == CODE_OUTERMOST || code->frame_size < 0 ||
        !go_step_on_stack(unwinder->dump, code, &next) || !go_code_at(go, next.pc, false)->name)
        return STEP_OTHER_STACK;
    *caller = cursor_of(unwinder, next, TRUST_CFI);
    caller->after_gap = true;
    return STEP_DONE;
}

/* A file of an unknown format may still have names and call-frame information. */
static Step step_without_table(Unwinder *unwinder, const GoCode *code, const Cursor *frame,
                               Cursor *caller)
{
    if (code->kind == CODE_SYSTEM_STACK || code->kind == CODE_MORE_STACK ||
        code->kind == CODE_CALLS_C)
        return STEP_OTHER_STACK;
    const FrameRules *rules = code->kind == CODE_INJECTED ? site_of(unwinder, frame)->rules : NULL;
    *caller = (Cursor){.trust = TRUST_CFI, .exact = true};
    return rules && cfi_step(unwinder->dump, rules, &frame->registers, &caller->registers) ==
                        CFI_DONE
               ? STEP_DONE
               : STEP_UNKNOWN;
}

/* Go saves no other register for its caller. C callers may need this one. */
static void restore_frame_pointer(const Unwinder *unwinder, const GoCode *code, uint64_t sp,
                                  const Cursor *frame, Cursor *caller)
{
    const Arch *arch = unwinder->arch;
    uint64_t fp = cursor_fp(unwinder, frame), top = sp + (uint32_t)code->frame_size;
    if (code->frame_size)
        fp = dump_word(unwinder->dump, (arch->pushed_by_call             ? top
                                        : code->kind == CODE_CALLED_BY_C ? top - arch->word
                                                                         : sp) -
                                           arch->word);
    if (fp)
        register_set(&caller->registers, arch->fp, fp);
}

Step go_step(void *context, Unwinder *unwinder, const Cursor *frame, Cursor *caller)
{
    Go *go = context;
    const Arch *arch = unwinder->arch;
    const Registers *registers = &frame->registers;
    const GoCode *code = go_code_at(go, registers->pc, frame->exact);
    if (code->kind == CODE_FOREIGN || code->kind == CODE_OUTERMOST)
        return code->kind == CODE_FOREIGN ? STEP_UNKNOWN : STEP_OUTERMOST;
    if (code->frame_size < 0)
        return step_without_table(unwinder, code, frame, caller);
    if (code->kind == CODE_MORE_STACK)
        return step_from_more_stack(go, unwinder, frame, caller);
    uint64_t sp = original_sp(go, unwinder, code, frame);
    if (!sp && code->kind == CODE_CALLBACK)
        return step_over_c_frames(go, unwinder, code, frame, caller);
    GoFrame next = {registers->pc, sp,
                    register_known(registers, arch->link) ? registers->value[arch->link] : 0};
    bool switches = sp != cursor_sp(unwinder, frame);
    if (!sp || !go_step_on_stack(unwinder->dump, code, &next))
        return switches ? STEP_OTHER_STACK : STEP_MEMORY_MISSING;
    /* With cgo, a few lines of C start each thread. They have no names in a stripped program. */
    if (code->kind == CODE_THREAD_START && !go_code_at(go, next.pc, false)->name)
        return STEP_OUTERMOST;
    /* On ARM32 and POWER it saves registers by hand, which only a walk over its code shows. */
    const Site *site = code->kind == CODE_HANDLER ? site_at(unwinder, next.pc, false) : NULL;
    if (site && !site->trampoline && !site->is_missing)
        return STEP_UNKNOWN;
    /* A switch always leads to more of Go's code. */
    if (switches ? !go_code_at(go, next.pc, false)->name
                 : !dump_is_code(unwinder->dump, next.pc) && !next.exact)
        return STEP_OTHER_STACK;
    *caller = cursor_of(unwinder, next, TRUST_CFI);
    caller->is_on_other_stack = switches;
    restore_frame_pointer(unwinder, code, sp, frame, caller);
    return STEP_DONE;
}
