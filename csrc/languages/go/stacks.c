#include "languages/go/stacks.h"

#include "languages/go/steps.h"
#include "unwind/thread.h"

/* For all goroutines together, of which the unwinder gets only the distinct stacks. */
enum { STEPS_MAX = 1 << 27 };

/* A hash of its return addresses, which costs far less than the unwinder's work. It also finds the
 * outermost channel or lock in the arguments: the Mutex, not the semaphore within it. */
static uint64_t hash_stack(Go *go, Goroutine *goroutine, int64_t *steps_left)
{
    Dump *dump = go->process->dump;
    const Arch *arch = dump->arch;
    uint64_t first_argument = arch->pushed_by_call ? 0 : arch->go.first_argument ?: arch->word;
    uint64_t hash = 0;
    for (GoFrame frame = goroutine->saved; (*steps_left)-- > 0;) {
        const GoCode *code = go_code_at(go, frame.pc, frame.exact);
        hash = hash_word(hash, frame.pc);
        if (code->kind == CODE_OUTERMOST)
            return hash;
        if ((code->kind != CODE_ORDINARY && code->kind != CODE_INJECTED) || code->frame_size < 0 ||
            !stack_holds(goroutine->stack, frame.sp))
            break;
        if (!go_step_on_stack(dump, code, &frame))
            return hash;
        if (code->has_awaited)
            goroutine->object = dump_word(dump, frame.sp + first_argument);
    }
    /* Only the unwinder can follow this one, as through C. */
    return hash_word(hash, goroutine->address);
}

/* Returns its index from 1, or 0 when memory runs out. */
static uint32_t add_stack(Analysis *analysis, Map *known, uint64_t key)
{
    if (!VEC_PUSH(&analysis->task_stacks, (Stack){.smashed = -1}))
        return 0;
    size_t number = analysis->task_stacks.count;
    return map_put(known, key, (void *)number) ? (uint32_t)number : 0;
}

static bool add_creator(Go *go, Analysis *analysis, uint64_t pc)
{
    if (map_get(&go->creators, pc) || !go_code_at(go, pc, false)->name)
        return true;
    return add_stack(analysis, &go->creators, pc) &&
           VEC_PUSH(&VEC_LAST(&analysis->task_stacks)->frames,
                    (StackFrame){pc, .trust = TRUST_CONTEXT});
}

bool unwind_goroutines(Go *go, Analysis *analysis, Unwinder *unwinder, Error *error)
{
    CLEANUP(map_free) Map known = {0};
    static const Thread no_thread = {.syscall = -1};
    int64_t steps_left = STEPS_MAX;
    /* The threads get a budget of their own. */
    const Unwinder fresh = *unwinder;
    VEC_EACH (goroutine, &go->goroutines) {
        size_t index = (size_t)(goroutine - go->goroutines.items);
        if (index % 1024 == 0 && !progress_tick(go->process->progress, "Unwinding goroutines",
                                                index, go->goroutines.count))
            return fail_cancelled(error);
        if (index + PREFETCHED < go->goroutines.count)
            dump_prefetch(go->process->dump, goroutine[PREFETCHED].saved.sp);
        if (!add_creator(go, analysis, goroutine->creator))
            return fail_memory(error);
        if (goroutine->status == G_RUNNING || !stack_holds(goroutine->stack, goroutine->saved.sp))
            continue;
        uint64_t key = hash_stack(go, goroutine, &steps_left);
        if ((goroutine->task_stack = (uint32_t)(uintptr_t)map_get(&known, key)))
            continue;
        if (steps_left < 0 || unwinder->frame_budget <= 0) {
            go->is_cut = true;
            continue;
        }
        if (!(goroutine->task_stack = add_stack(analysis, &known, key)))
            return fail_memory(error);
        if (!unwind_from(unwinder, &no_thread, cursor_of(unwinder, goroutine->saved, TRUST_CONTEXT),
                         VEC_LAST(&analysis->task_stacks), error))
            return false;
    }
    unwinder->frame_budget = fresh.frame_budget;
    unwinder->scan_budget = fresh.scan_budget;
    unwinder->instruction_budget = fresh.instruction_budget;
    return true;
}
