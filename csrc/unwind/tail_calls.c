#include "unwind/tail_calls.h"

#include "elf/unwind_table.h"
#include "unwind/site.h"

enum { CHAIN_MAX = 8, SITES_EXAMINED_MAX = 256 };

typedef struct {
    size_t count;
    uint64_t pcs[CHAIN_MAX]; /* outermost first */
} TailChain;

typedef struct {
    Process *process;
    const Module *module; /* the callee's, like the next two; may be NULL */
    uint64_t start;
    const char *name;
    int budget;
    bool is_missing; /* then it may have been called by any other missing code */
} Callee;

/* By name too, since a function's cold part and its clones lie elsewhere. */
static bool is_callee(const Callee *callee, uint64_t entry)
{
    return entry == callee->start ||
           (dump_module_at(callee->process->dump, entry) == callee->module &&
            same_text(process_physical_function(callee->process, entry), callee->name));
}

static const TailCalls *tail_calls_of(Process *process, uint64_t entry, const Module **module)
{
    *module = dump_module_at(process->dump, entry);
    return *module ? resolve_tail_calls(process_binary(process, *module), entry - (*module)->start,
                                        process->progress)
                   : NULL;
}

/* Returns the address after the jump, and where it goes (0 if that is not known). Returns 0 if
 * there is no jump: llvm-bolt moves code and leaves the call sites where they were. */
static uint64_t decode_site(Process *process, const Module *module, const TailCall *site,
                            uint64_t *target)
{
    uint64_t address = module->start + site->offset;
    Instruction jump = site->at_start ? instruction_at(process, address)
                                      : transfer_before(process, address, JUMPS);
    bool jumps = jump.transfer == JUMPS || jump.transfer == BRANCHES;
    *target = jumps ? destination_of(process, &jump) : 0;
    return jumps || jump.transfer == UNREADABLE ? address + (site->at_start ? jump.length : 0) : 0;
}

/* False only if the function at `entry` is known not to lead to the callee. */
static bool may_lead_to(Callee *callee, const Module *from, uint64_t entry, int depth)
{
    if (!entry || is_callee(callee, entry))
        return true;
    /* Another module's debug information, there or not, must not change this one's frames. */
    const Module *module = dump_module_at(callee->process->dump, entry);
    if (module != from)
        return module == callee->module ||
               (callee->is_missing && process_lacks_code(callee->process, entry));
    const TailCalls *sites = tail_calls_of(callee->process, entry, &module);
    if (!sites || depth == CHAIN_MAX)
        return true;
    for (size_t i = 0; i < sites->count; i++) {
        uint64_t target;
        decode_site(callee->process, module, &sites->calls[i], &target);
        if (--callee->budget <= 0 || may_lead_to(callee, module, target, depth + 1))
            return true;
    }
    return false;
}

/* 0 if unknown. The table of unwind rules is sorted already, unlike the symbols. */
static uint64_t start_of_function(Unwinder *unwinder, const StackFrame *frame)
{
    uint64_t address = frame_address(frame);
    const Module *module = dump_module_at(unwinder->dump, address);
    const ElfFile *file = process_code_file(unwinder->process, module);
    Range function = {0};
    if (file && site_at(unwinder, frame->pc, frame->exact)->rules &&
        unwind_table_extent(file, address - module->start, &function))
        return module->start + function.start;
    process_function_at(unwinder->process, address, &function);
    return function.start;
}

static TailChain find_chain(Unwinder *unwinder, const StackFrame *frame, const StackFrame *caller)
{
    Process *process = unwinder->process;
    TailChain chain = {0};
    const Instruction *call = &site_at(unwinder, caller->pc, false)->call;
    uint64_t entry = call->transfer == CALLS ? destination_of(process, call) : 0,
             address = frame_address(frame);
    uint64_t start = entry ? start_of_function(unwinder, frame) : 0;
    if (entry == start)
        return chain;
    Callee callee = {process,
                     dump_module_at(process->dump, address),
                     start,
                     process_physical_function(process, address),
                     SITES_EXAMINED_MAX,
                     frame->is_missing};
    while (entry && chain.count < CHAIN_MAX && !is_callee(&callee, entry)) {
        const Module *module;
        const TailCalls *sites = tail_calls_of(process, entry, &module);
        size_t candidates = 0;
        uint64_t from = entry;
        for (size_t i = 0; sites && i < sites->count && candidates < 2; i++) {
            uint64_t target, pc = decode_site(process, module, &sites->calls[i], &target);
            if (may_lead_to(&callee, module, target, 0)) {
                candidates++;
                chain.pcs[chain.count] = pc;
                entry = target;
            }
        }
        /* A site that llvm-bolt has left behind may lie in the old copy of the code. */
        if (candidates != 1 || !chain.pcs[chain.count] ||
            !same_text(process_physical_function(process, chain.pcs[chain.count] - 1),
                       process_physical_function(process, from)))
            break;
        chain.count++;
    }
    return chain;
}

static const TailChain *chain_between(Unwinder *unwinder, const StackFrame *frame,
                                      const StackFrame *caller)
{
    bool is_gap_known = frame->is_missing && !caller->is_unsure;
    if (caller->exact || (caller->after_gap && !is_gap_known) || frame->is_trampoline)
        return NULL;
    uint64_t key = hash_word(frame_address(frame), caller->pc);
    const TailChain *chain = map_get(&unwinder->tail_chains, key);
    if (chain)
        return chain;
    TailChain fresh = find_chain(unwinder, frame, caller);
    return map_add_copy(&unwinder->tail_chains, key, &fresh, sizeof fresh, &unwinder->arena);
}

bool restore_tail_callers(Unwinder *unwinder, Stack *stack, Error *error)
{
    AUTO_VEC __typeof__(stack->frames) frames = {0};
    if (!VEC_RESERVE(&frames, stack->frames.count))
        return fail_memory(error);
    ptrdiff_t smashed = stack->smashed;
    VEC_EACH (frame, &stack->frames) {
        if (frame - stack->frames.items == smashed)
            stack->smashed = (ptrdiff_t)frames.count;
        bool pushed = VEC_PUSH(&frames, *frame);
        const TailChain *chain =
            frame < VEC_LAST(&stack->frames) ? chain_between(unwinder, frame, frame + 1) : NULL;
        for (size_t i = chain ? chain->count : 0; i-- > 0; frame[1].after_gap = false)
            pushed &= VEC_PUSH(&frames, (StackFrame){chain->pcs[i], frame[1].sp, TRUST_TAIL_CALL,
                                                     .after_gap = frame[1].after_gap});
        if (!pushed)
            return fail_memory(error);
    }
    __typeof__(frames) replaced = stack->frames;
    stack->frames = frames;
    frames = replaced;
    return !unwinder->process->progress->cancelled || fail_cancelled(error);
}
