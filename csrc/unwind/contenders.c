#include "unwind/contenders.h"

/* In a deep stack, the search ends this far above the first tree that has this many frames. */
enum { DEEP_FRAMES = 64, DEEP_REACH = 4 << 10, CONTENDERS_MAX = 1024 };

void contenders_free(Contenders *contenders)
{
    VEC_FREE(&contenders->all);
    VEC_FREE(&contenders->trees);
}

static bool add_tree(Gap *gap, const Run *run, Contenders *contenders)
{
    Tree tree = {contenders->all.count, run->end, run->beyond, UINT64_MAX};
    if (run->end != RUN_HOLDS)
        tree.end_slot = return_slot(gap->unwinder,
                                    run->end == RUN_FADES ? VEC_LAST(&run->frames) : &run->beyond);
    return VEC_PUSH(&contenders->trees, tree);
}

/* `known` has each contender's index, from 1, by its stack pointer. */
static bool add_run(Gap *gap, const Run *run, Map *known, Contenders *contenders)
{
    Unwinder *unwinder = gap->unwinder;
    size_t above = contenders->all.count;
    if (run->end == RUN_JOINS)
        above = (uintptr_t)map_get(known, cursor_sp(unwinder, &run->beyond)) - 1;
    else if (!add_tree(gap, run, contenders))
        return false;
    for (size_t i = run->frames.count; i-- > 0; above = contenders->all.count - 1) {
        const Cursor *frame = &run->frames.items[i];
        Contender added = {return_slot(unwinder, frame),
                           *frame,
                           contenders->trees.count - 1,
                           above,
                           .depth = 1,
                           .exits = exits_of_call(unwinder, frame->registers.pc)};
        added.fit = gap_fit(gap, added.slot, added.exits);
        if (above < contenders->all.count) {
            Contender *caller = &contenders->all.items[above];
            added.tree = caller->tree;
            added.depth = caller->depth + 1;
            caller->has_callee = true;
            caller->callee_has_record |= needs_frame_pointer(unwinder, frame);
            Fit by_tail_call = caller->exits->is_open
                                   ? gap_fit(gap, caller->slot,
                                             exits_of_function(unwinder, frame->registers.pc - 1))
                                   : FIT_NONE;
            if (by_tail_call > FIT_UNSEEN)
                caller->fit = max_u64(caller->fit, by_tail_call);
        }
        if (!VEC_PUSH(&contenders->all, added) ||
            !map_put(known, cursor_sp(unwinder, frame), (void *)contenders->all.count))
            return false;
    }
    return true;
}

static bool is_aligned_for_call(const Gap *gap, uint64_t sp)
{
    const Arch *arch = gap->dump->arch;
    return !arch->call_alignment || sp % arch->call_alignment == 0 ||
           (arch->pushed_by_call && sp == gap->range.start + arch->word);
}

/* The caller's sp mostly lies just above its return address. But on ARM32 and RISC-V a variadic
 * function such as printf keeps its arguments in between, so try each size that they can have. */
static Cursor follow_from(Gap *gap, Footprint found, const Map *known, Run *run)
{
    Unwinder *unwinder = gap->unwinder;
    const Arch *arch = unwinder->arch;
    const Exits *exits = exits_of_call(unwinder, found.address);
    uint64_t lowest = found.slot + arch->word;
    uint64_t highest =
        lowest + (exits->count && exits->items[0].habits.is_variadic ? arch->argument_spill : 0);
    Cursor first = {0};
    run->end = RUN_BROKEN;
    for (uint64_t sp = lowest; sp <= highest && run->end < RUN_FADES; sp += arch->word) {
        if (!is_aligned_for_call(gap, sp) || map_get(known, sp))
            continue;
        first = cursor_at(unwinder, found.address, sp, TRUST_SCAN);
        follow_run(unwinder, gap->frame, &first, known, run);
    }
    return first;
}

static bool is_stranded(Gap *gap, uint64_t slot, uint64_t address)
{
    const Exits *exits = exits_of_call(gap->unwinder, address);
    return !gap->called_back && cannot_have_returned(gap, slot, exits) &&
           ((slot == gap->range.start && gap->dump->arch->pushed_by_call) ||
            gap_fit(gap, slot, exits) > FIT_UNSEEN);
}

bool find_contenders(Gap *gap, Contenders *contenders)
{
    Unwinder *unwinder = gap->unwinder;
    CLEANUP(run_free) Run run = {0};
    CLEANUP(map_free) Map known = {0};
    uint64_t word = unwinder->arch->word, end = gap->range.end;
    Footprint found;
    for (size_t i = 0; contenders->all.count < CONTENDERS_MAX && nth_code_word(gap, i, end, &found);
         i++) {
        uint64_t slot = found.slot, address = found.address;
        if (!(unwinder->arch->argument_spill || is_aligned_for_call(gap, slot + word)) ||
            map_get(&known, slot + word) || !may_exit(exits_of_call(unwinder, address)))
            continue;
        Cursor first = follow_from(gap, found, &known, &run);
        if (run.end >= RUN_FADES && !add_run(gap, &run, &known, contenders))
            return false;
        if (run.end < RUN_FADES && !contenders->stranded.registers.pc &&
            is_stranded(gap, slot, address))
            contenders->stranded = first;
        if (contenders->all.count >= DEEP_FRAMES)
            end = min_u64(end, slot + DEEP_REACH);
    }
    return true;
}
