#include "report/traced_calls.h"

#include "trace/last_calls.h"
#include "trace/names.h"
#include "unwind/instruction.h"

enum { LAST_CALLS = 12 };

typedef VEC(RingFrame) ShadowFrames;

/* gcc moves unlikely code to a function of its own, NAME.cold. */
static bool same_function(Process *process, uint64_t address, uint64_t other)
{
    Range extent, other_extent;
    const char *name = process_function_at(process, address, &extent);
    const char *other_name = process_function_at(process, other, &other_extent);
    const Module *module = dump_module_at(process->dump, address);
    if (!module || module != dump_module_at(process->dump, other))
        return false;
    if (!name || !other_name)
        return name == other_name;
    size_t length = strlen(other_name);
    return extent.start == other_extent.start ||
           (strncmp(name, other_name, length) == 0 && starts_with(name + length, ".cold"));
}

/* An optimised function jumps to the exit hook, which then returns in its place. */
static bool returns_from_hook(Process *process, const StackFrame *frame)
{
    const char *name = process_name_at(process, frame->pc);
    return name && (starts_with(name, "__cyg_profile_func_exit") || starts_with(name, "gdbext_")) &&
           frame->exact && instruction_at(process, frame->pc).transfer == RETURNS;
}

/* A function calls the exit hook before it checks its canary or returns. So one that has smashed
 * its own frame dies when the tracer has it as the last call to have ended. */
static bool dies_leaving(Process *process, const StackFrame *last, const RingFrame *ended,
                         uint64_t caller_sp)
{
    Dump *dump = process->dump;
    if (ended->inlined || last->sp < ended->sp || last->sp > caller_sp)
        return false;
    if (dump_is_code(dump, last->pc)) {
        return last->sp < caller_sp && (same_function(process, frame_address(last), ended->body) ||
                                        returns_from_hook(process, last));
    }
    /* It returned to an invalid address, unless an untraced function has used its stack since. */
    uint64_t from = dump_word(dump, ended->sp - 8);
    return !dump->arch->pushed_by_call || !from || same_function(process, from - 1, ended->body);
}

/* The frames of real functions from `last` outwards. `*leaving`: the first has left the tracer. */
static bool read_shadow(Process *process, const Rings *rings, const RingThread *thread,
                        const StackFrame *last, ShadowFrames *frames, bool *leaving)
{
    uint32_t depth = ring_depth(thread->position);
    RingFrame frame, top = {.sp = UINT64_MAX};
    RingCall newest;
    *leaving = ring_call(rings, thread, 0, &newest) && ring_depth(newest.position) > depth &&
               (!depth || ring_frame(rings, thread, depth, &top)) &&
               ring_frame(rings, thread, depth + 1, &frame) &&
               dies_leaving(process, last, &frame, top.sp);
    if (*leaving && !VEC_PUSH(frames, frame))
        return false;
    const Segment *stack = dump_stack_at(process->dump, last->sp);
    uint32_t outermost = ring_first_kept_frame(depth);
    for (; depth >= outermost && ring_frame(rings, thread, depth, &frame); depth--) {
        bool beneath = frame.sp < last->sp && dump_stack_at(process->dump, frame.sp) == stack;
        if (!frame.inlined && !beneath && !VEC_PUSH(frames, frame))
            return false;
    }
    return true;
}

static bool starts_thread(Process *process, const RingFrame *frame)
{
    return same_text(process_name_at(process, frame->return_address - 1), "start_thread") ||
           same_text(process_name_at(process, frame->body), "main");
}

static bool mend_stack(Process *process, const Rings *rings, const RingThread *thread, Stack *stack)
{
    size_t kept = stack->smashed >= 0 ? (size_t)stack->smashed + 1 : stack->frames.count;
    AUTO_VEC ShadowFrames shadow = {0};
    AUTO_VEC VEC(StackFrame) survivors = {0};
    bool leaving,
        ok = read_shadow(process, rings, thread, &stack->frames.items[kept - 1], &shadow, &leaving);
    if (!shadow.count)
        return ok;
    while (stack->frames.count > kept)
        ok &= VEC_PUSH(&survivors, stack->frames.items[--stack->frames.count]);
    bool joined = false;
    VEC_EACH (frame, &shadow) {
        /* Where its callee was not traced, all that is known of a function's pc is its start. */
        if (!same_function(process, frame_address(VEC_LAST(&stack->frames)), frame->body))
            ok &= VEC_PUSH(&stack->frames,
                           (StackFrame){frame->body, frame->sp, TRUST_SHADOW_STACK,
                                        .after_gap = !leaving || frame != shadow.items});
        while (survivors.count && VEC_LAST(&survivors)->sp <= frame->sp)
            survivors.count--;
        if ((joined = survivors.count && VEC_LAST(&survivors)->pc == frame->return_address))
            break;
        uint64_t sp = frame < VEC_LAST(&shadow) ? frame[1].sp : frame->sp;
        ok &= VEC_PUSH(&stack->frames, (StackFrame){frame->return_address, sp, TRUST_SHADOW_STACK});
    }
    if (survivors.count)
        VEC_LAST(&survivors)->after_gap = !joined;
    else if (starts_thread(process, VEC_LAST(&shadow)))
        stack->stop = STOP_OUTERMOST;
    while (survivors.count)
        ok &= VEC_PUSH(&stack->frames, survivors.items[--survivors.count]);
    return ok;
}

static bool is_damaged(const Stack *stack)
{
    return stack->frames.count && (stack->smashed >= 0 || stack->stop == STOP_NO_CALLER ||
                                   stack->stop == STOP_MEMORY_MISSING);
}

bool mend_stacks(Analysis *analysis, Error *error)
{
    Process *process = &analysis->process;
    Error problem;
    if (!rings_open(&analysis->rings, process->dump, &problem))
        report_warn(&analysis->report, "The last calls are left out, as the dump %s.",
                    problem.message);
    VEC_EACH (stack, &analysis->stacks) {
        int tid = process->dump->threads.items[stack - analysis->stacks.items].tid;
        const RingThread *thread =
            is_damaged(stack) ? rings_of_thread(&analysis->rings, tid) : NULL;
        if (thread && !mend_stack(process, &analysis->rings, thread, stack))
            return fail_memory(error);
    }
    return true;
}

static bool list_calls(const Trace *trace, CallReports *calls)
{
    VEC_EACH (span, &trace->spans) {
        const TracedCall *call = &trace->calls.items[span->call];
        const TracedPlace *function = &trace->functions.items[call->function];
        const TracedPlace *site = &trace->sites.items[call->site];
        const char *module =
            function->module == NO_INDEX ? NULL : trace->modules.items[function->module].name;
        if (!span->earlier &&
            !VEC_PUSH(calls, (CallReport){function->function, module, function->offset, site->file,
                                          site->line, span->depth, span->open}))
            return false;
    }
    return true;
}

bool find_last_calls(Analysis *analysis, Error *error)
{
    Process *process = &analysis->process;
    ThreadReport *crashed = crashed_thread(analysis);
    Trace *trace = &analysis->last_calls;
    const RingThread *thread = rings_of_thread(&analysis->rings, crashed->tid);
    return !thread ||
           (trace_one_ring(&analysis->rings, thread, LAST_CALLS, trace, error) &&
            trace_name(trace, process->session, process->dump, process->progress, error) &&
            (list_calls(trace, &crashed->last_calls) || fail_memory(error)));
}
