#include "preload/handler/unwind.h"

#include <sys/auxv.h>

#include "preload/handler/index_rules.h"
#include "preload/handler/memory.h"
#include "preload/handler/system.h"

/* Only a signal frame may lead down the stack, so a loop needs many of them. */
enum { MAX_SIGNAL_FRAMES = 1 << 12 };

#define BIT(number) (UINT32_C(1) << (number))

static void enter_context(Unwinder *unwinder, const ucontext_t *context)
{
    Registers *registers = &unwinder->registers;
    arch_registers(context, registers);
    unwinder->known = UINT32_MAX;
    unwinder->frame = (Frame){.pc = registers->pc, .sp = registers->values[ARCH_SP], .exact = true};
}

void unwind_begin(Unwinder *unwinder, Maps *maps, const ucontext_t *context)
{
    unwinder->maps = maps;
    unwinder->depth = unwinder->signal_frames = 0;
    unwinder->stop = STOP_NONE;
    enter_context(unwinder, context);
}

static const Rules *rules_at(Unwinder *unwinder, uintptr_t address)
{
    __auto_type entry = &unwinder->cache[address % CACHED_RULES];
    if (entry->address != address) {
        Module *module = maps_module(unwinder->maps, address);
        entry->address = address;
        entry->found =
            module && (cfi_find_rules(module, address, &unwinder->scratch, &entry->rules) ||
                       (ARCH_IS_ARM32 && index_find_rules(module, address, &entry->rules)));
    }
    return entry->found ? &entry->rules : NULL;
}

static bool is_code(const Unwinder *unwinder, uintptr_t address)
{
    return maps_allow(unwinder->maps, address, PF_X);
}

static Stop step_by_rules(Unwinder *unwinder, const Rules *rules)
{
    const Registers *callee = &unwinder->registers;
    if (rules->registers[rules->return_register].kind == RULE_UNDEFINED)
        return STOP_OUTERMOST;
    uintptr_t cfa;
    if (!cfi_apply(&rules->cfa, callee, unwinder->known, 0, &cfa))
        return STOP_NO_RULE;
    Registers caller = *callee;
    uint32_t known = unwinder->known;
    for (size_t i = 0; i < ARCH_REGISTERS; i++) {
        const Rule *rule = &rules->registers[i];
        if (rule->kind == RULE_SAME)
            continue;
        bool found = cfi_apply(rule, callee, unwinder->known, cfa, &caller.values[i]);
        known = found ? known | BIT(i) : known & ~BIT(i);
    }
    if (!(known & BIT(rules->return_register)) || !(known & BIT(ARCH_SP)))
        return STOP_BAD_MEMORY;
    Frame frame = {.pc = arch_strip(caller.values[rules->return_register]),
                   .sp = caller.values[ARCH_SP],
                   .exact = rules->signal_frame};
    if (!rules->signal_frame) {
        /* A function that has just been entered may have no stack of its own yet. */
        bool rises = frame.sp > unwinder->frame.sp ||
                     (frame.sp == unwinder->frame.sp && unwinder->frame.exact);
        if (!rises || !(is_code(unwinder, frame.pc - 1) || is_code(unwinder, frame.pc)))
            return STOP_BAD_MEMORY;
        if (rules->indexed_start && !arch_follows_call(frame.pc) &&
            !arch_signal_context(frame.pc, frame.sp))
            return STOP_NO_RULE;
    }
    unwinder->registers = caller;
    unwinder->known = known;
    unwinder->frame = frame;
    return STOP_NONE;
}

static bool is_return_address(const Unwinder *unwinder, uintptr_t address)
{
    return is_code(unwinder, address - 1) && arch_follows_call(address);
}

/* Where nothing has run since the call, the return address is where the call left it. */
static bool step_from_fresh_call(Unwinder *unwinder)
{
    uintptr_t *values = unwinder->registers.values;
    uintptr_t pc = ARCH_CALL_PUSHES ? memory_word(values[ARCH_SP]) : arch_strip(values[ARCH_RA]);
    if (!unwinder->frame.exact || !is_return_address(unwinder, pc))
        return false;
    values[ARCH_SP] += ARCH_CALL_PUSHES * sizeof pc;
    unwinder->frame = (Frame){.pc = pc, .sp = values[ARCH_SP]};
    return true;
}

static bool step_by_frame_pointer(Unwinder *unwinder)
{
    enum { LARGEST_FRAME = 1 << 20 };
    uintptr_t *values = unwinder->registers.values, record = values[ARCH_FP];
    if (ARCH_IS_ARM32 || !(unwinder->known & BIT(ARCH_FP)) || record % sizeof record ||
        record - unwinder->frame.sp > LARGEST_FRAME)
        return false;
    uintptr_t pc = arch_strip(memory_word(record + sizeof record));
    if (!is_return_address(unwinder, pc))
        return false;
    values[ARCH_FP] = memory_word(record);
    values[ARCH_SP] = record + 2 * sizeof record;
    /* Where calls push nothing, the record may lie anywhere in its frame. */
    unwinder->known = BIT(ARCH_FP) | (ARCH_CALL_PUSHES ? BIT(ARCH_SP) : 0);
    unwinder->frame = (Frame){.pc = pc, .sp = values[ARCH_SP], .by_frame_pointer = true};
    return true;
}

/* ARM32's index says of these only that they cannot be unwound, as it does of code without tables.
 */
static bool begins_thread(const Frame *frame)
{
    enum { ENTRY_SIZE = 96 };
    return !frame->exact && (frame->pc - arch_strip(getauxval(AT_ENTRY)) < ENTRY_SIZE ||
                             frame->pc - arch_strip(system_clone_address()) < ENTRY_SIZE);
}

/* Moves on to the caller of `frame`, and marks `frame` if it turns out to be a signal frame. */
static Stop step(Unwinder *unwinder, Frame *frame)
{
    const ucontext_t *interrupted = arch_signal_context(frame->pc, frame->sp);
    if (interrupted) {
        frame->signal_frame = true;
        if (!memory_readable((uintptr_t)&interrupted->uc_mcontext, sizeof(gregset_t) + 8))
            return STOP_BAD_MEMORY;
        enter_context(unwinder, interrupted);
        return STOP_NONE;
    }
    const Rules *rules = rules_at(unwinder, frame_address(frame));
    frame->signal_frame = rules && rules->signal_frame;
    /* A stack overflows at a function's first push, which ARM32's index takes as done. */
    bool is_fresh = !is_code(unwinder, frame->pc) || (rules && rules->indexed_start == frame->pc);
    if (is_fresh && step_from_fresh_call(unwinder))
        return STOP_NONE;
    Stop stop = rules ? step_by_rules(unwinder, rules) : STOP_NO_RULE;
    if (stop == STOP_NO_RULE && step_by_frame_pointer(unwinder))
        return STOP_NONE;
    if (ARCH_IS_ARM32 && stop == STOP_NO_RULE && begins_thread(frame))
        return STOP_OUTERMOST;
    return stop;
}

bool unwind_next(Unwinder *unwinder, Frame *frame)
{
    if (unwinder->stop != STOP_NONE)
        return false;
    *frame = unwinder->frame;
    unwinder->stop = step(unwinder, frame);
    unwinder->depth++;
    unwinder->signal_frames += frame->signal_frame;
    if (unwinder->depth == MAX_FRAMES || unwinder->signal_frames == MAX_SIGNAL_FRAMES)
        unwinder->stop = STOP_LIMIT;
    return true;
}
