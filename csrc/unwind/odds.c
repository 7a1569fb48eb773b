/* Evidence is counted in bits: each doubles the odds. The figures are rounded from a fit to cores
 * with known stacks, and the `missing_files` benchmark judges them. */
#include "unwind/odds.h"

#include <math.h>

#include "dump/runtimes.h"
#include "unwind/callbacks.h"
#include "unwind/frame_records.h"
#include "unwind/recover.h"

/* A frame is listed if the calls from it inwards have this share of its tree's odds. */
static const double BELIEVED = 0.99;
static const double UNDOUBTED = 0.9;

enum { PROOF = 12, CALLBACK_BELIEVED = 6, CALLBACK_LIKELY = 2 };
enum { START_UP_FRAMES = 3, SMALL_FRAME = 56, PLAIN_FRAME = 64, LARGE_FRAME = 256, NEAR_END = 512 };

typedef struct {
    Gap *gap;
    const Contenders *contenders;
    RecordChain records;
} Scene;

static int doublings(uint64_t value)
{
    return value ? 64 - __builtin_clzll(value) : 0;
}

static const Module *module_at(const Scene *scene, uint64_t address)
{
    return dump_module_at(scene->gap->unwinder->process->dump, address);
}

static bool is_proven(const Scene *scene, const Contender *contender)
{
    const Gap *gap = scene->gap;
    bool is_on_chain =
        contender->slot == scene->records.readable_slot && !contender->callee_has_record;
    return is_on_chain || cannot_have_returned(gap, contender->slot, contender->exits);
}

static bool calls_back(const Exits *exits)
{
    for (size_t i = 0; i < exits->count; i++) {
        if (exits->items[i].habits.may_call_back)
            return true;
    }
    return exits->is_open || exits->is_by_variable;
}

static bool has_only_small(const Exits *exits)
{
    for (size_t i = 0; i < exits->count; i++) {
        if (!exits->items[i].habits.is_small)
            return false;
    }
    return exits->count != 0;
}

/* Where the frame that the call made would end, and what would be running in it. */
static Footprint callee_of(const Scene *scene, const Contender *contender)
{
    Gap *gap = scene->gap;
    return footprint_below(gap, contender->fit == FIT_RUNNING ? gap->range.start : contender->slot);
}

/* How much larger than most the frame must be that the call made. */
static int excess_of_frame(const Scene *scene, const Contender *contender)
{
    return doublings((contender->slot - callee_of(scene, contender).slot) / PLAIN_FRAME);
}

/* How many frames of its tree lie below `slot`. */
static size_t members_below(const Scene *scene, const Contender *contender, uint64_t slot)
{
    size_t count = 0;
    VEC_EACH (other, &scene->contenders->all)
        count += other->tree == contender->tree && other->slot < slot;
    return count;
}

/* By what the call went to, and whether that is seen to be running. */
static int bits_for_target(const Scene *scene, const Contender *contender)
{
    const Gap *gap = scene->gap;
    const Exits *exits = contender->exits;
    Footprint below = callee_of(scene, contender);
    bool is_known = exits->count && (!exits->is_open || contender->fit > FIT_UNSEEN);
    bool enters_runtime = is_known && is_runtime_library(module_at(scene, exits->items[0].entry));
    bool runtime_below = is_runtime_library(module_at(scene, below.address));
    /* malloc does not call a plugin. */
    if (enters_runtime && !gap->called_back &&
        !is_runtime_library(module_at(scene, gap->frame->registers.pc)) &&
        contender->fit < FIT_RUNNING)
        return -PROOF;
    int bits = -2 * excess_of_frame(scene, contender);
    uint64_t size = contender->slot - below.slot;
    /* In a library that few pointers lead into, it may be the next function that is running, and
     * this call a dead one in that function's buffer. */
    if (contender->fit > FIT_UNSEEN && size > LARGE_FRAME)
        return enters_runtime ? 2 : bits + 2;
    if (contender->fit > FIT_UNSEEN)
        return exits->is_direct ? 5 : size > SMALL_FRAME && has_only_small(exits) ? -2 : 2;
    if (exits->is_open && size <= SMALL_FRAME && !members_below(scene, contender, below.slot) &&
        is_small_function_below(scene->gap, contender->slot))
        return 1;
    /* The runtime's call of main or a thread's function has not gone anywhere else since. */
    if (exits->is_open && contender->has_callee &&
        is_runtime_library(module_at(scene, contender->cursor.registers.pc)))
        bits -= contender->depth <= START_UP_FRAMES ? PROOF : 4;
    if (exits->is_open)
        return bits - (runtime_below ? 3 : 2);
    if (contender->fit == FIT_NONE) /* the variable that it called through has changed since */
        return bits - PROOF;
    bits -= size > SMALL_FRAME && has_only_small(exits) ? 3 : 0;
    /* The runtimes are full of tail calls, as from operator delete to free. */
    return bits - (exits->is_direct ? 3 : 7) + (enters_runtime && runtime_below ? 4 : 0);
}

static bool is_callee_of(const Scene *scene, const Contender *inner, const Contender *outer)
{
    while (inner->depth > outer->depth)
        inner = &scene->contenders->all.items[inner->caller];
    return inner == outer;
}

/* Another call of the tree is seen to run, which this one would have to account for too. */
static int bits_for_rivals(const Scene *scene, const Contender *contender)
{
    uint64_t own_footprint = footprint_below(scene->gap, contender->slot).slot;
    bool is_direct = contender->exits->is_direct;
    int bits = 0;
    VEC_EACH (other, &scene->contenders->all) {
        /* Below a direct call into missing code, a readable callee is in doubt itself. */
        if (other->tree != contender->tree || contender->fit == FIT_RUNNING ||
            (is_direct && is_callee_of(scene, other, contender)))
            continue;
        bool is_passed =
            other->slot < own_footprint && other->exits->is_direct && other->fit > FIT_UNSEEN;
        /* A chain seldom survives from the stack's very end up through frames that are in use. */
        if (is_passed && is_direct && other->slot - scene->gap->range.start <= NEAR_END)
            return -6;
        if (is_passed ||
            (contender->fit == FIT_UNSEEN && !contender->exits->is_open &&
             (other->fit == FIT_RUNNING || (other->fit == FIT_SEEN && other->exits->is_direct))))
            bits = -3;
    }
    return bits;
}

/* That this call, of all in its tree, is the one that led to the gap. */
static int bits_for_entry(const Scene *scene, const Contender *contender)
{
    const Contender *all = scene->contenders->all.items;
    int bits = bits_for_target(scene, contender) + (is_proven(scene, contender) ? PROOF : 0);
    /* The frames below it would have to be dead, and yet whole. */
    size_t dead = members_below(scene, contender, contender->slot);
    bits -= doublings(dead) + (dead > 3);
    if (has_only_small(contender->exits) && !contender->exits->is_open &&
        !contender->exits->is_direct) /* no room for them there */
        bits -= (int)min_u64(dead, PROOF);
    bits += bits_for_rivals(scene, contender);
    /* A caller that called into missing code is alive below that only if that jumped back. */
    for (const Contender *at = contender; at != &all[at->caller]; at = &all[at->caller]) {
        if (all[at->caller].exits->is_direct)
            return bits - (calls_back(all[at->caller].exits) ? 7 : PROOF);
    }
    return bits;
}

static bool is_mains(const Scene *scene, const Tree *tree)
{
    return is_main(scene->gap->unwinder, &scene->contenders->all.items[tree->outermost].cursor);
}

/* dlopen, for one, keeps copies of its return address. */
static bool is_last_of_main(const Scene *scene, const Tree *tree)
{
    VEC_EACH (other, &scene->contenders->trees) {
        if (other->end_slot > tree->end_slot && is_mains(scene, other))
            return false;
    }
    return true;
}

/* The thread's own function, or main: nothing but the runtime is above it. */
static bool is_root(const Scene *scene, const Tree *tree)
{
    Gap *gap = scene->gap;
    Unwinder *unwinder = gap->unwinder;
    if (tree->end == RUN_INTO_SIGNAL_FRAME)
        return is_signal_frame_alive(unwinder, cursor_sp(unwinder, &tree->beyond));
    if (is_mains(scene, tree))
        return is_last_of_main(scene, tree);
    if (tree->end != RUN_INTO_MISSING_CODE || begins_thread(unwinder, &tree->beyond))
        return tree->end != RUN_FADES;
    const Module *module = module_at(scene, tree->beyond.registers.pc);
    if (!is_runtime_library(module) || is_loader(module))
        return false;
    if (!gap->is_own_stack) /* a coroutine's, which makecontext began */
        return !gap->called_back && tree == scene->contenders->trees.items;
    VEC_EACH (other, &scene->contenders->trees) {
        if (other->end == RUN_INTO_MISSING_CODE && other->end_slot > tree->end_slot)
            return false;
    }
    return has_only_runtime_above(gap, tree->end_slot);
}

static bool is_asked_to_call_back(const Scene *scene, const Tree *tree)
{
    VEC_EACH (outer, &scene->contenders->all) {
        if (outer->slot > tree->end_slot && outer->exits->count && outer->fit > FIT_UNSEEN &&
            scene->contenders->trees.items[outer->tree].end_slot - outer->slot < UINT32_MAX &&
            calls_back(outer->exits))
            return true;
    }
    return false;
}

/* A frame of a tree that reaches further out lies in this one's way. */
static bool is_crossed(const Scene *scene, const Tree *tree)
{
    VEC_EACH (other, &scene->contenders->all) {
        if (other->slot <= tree->end_slot &&
            scene->contenders->trees.items[other->tree].end_slot > tree->end_slot)
            return true;
    }
    return false;
}

/* That a tree which missing code has called, as qsort calls a comparison, is still running.
 * `entry` is its likeliest way into the gap. */
static int bits_for_callback(const Scene *scene, const Tree *tree, const Contender *entry)
{
    Gap *gap = scene->gap;
    Unwinder *unwinder = gap->unwinder;
    uint64_t outermost = scene->contenders->all.items[tree->outermost].cursor.registers.pc - 1;
    Range extent;
    const char *name = process_function_at(unwinder->process, outermost, &extent);
    if (is_mains(scene, tree))
        return -PROOF;
    if (is_proven(scene, entry))
        return PROOF;
    if ((gap->called_back && !calls_back(entry->exits)) ||
        !habits_of(module_at(scene, outermost), name).may_call_back ||
        bits_for_target(scene, entry) == -PROOF)
        return -PROOF;
    int bits = 2 * doublings(entry->depth);
    if (entry->fit == FIT_RUNNING ||
        (entry->fit > FIT_UNSEEN && tree->end == RUN_INTO_SIGNAL_FRAME))
        bits += 4;
    else if (entry->fit <= FIT_UNSEEN)
        bits += (entry->exits->is_open ? 2 : 0) - excess_of_frame(scene, entry);
    if (tree->end == RUN_INTO_MISSING_CODE &&
        is_c_library(module_at(scene, tree->beyond.registers.pc)))
        bits += is_asked_to_call_back(scene, tree) ? 0 : -6;
    bits -= is_runtime_library(module_at(scene, entry->cursor.registers.pc)) ? 6 : 0;
    bits -= is_crossed(scene, tree) ? 5 : 0;
    if (tree->end == RUN_FADES) /* it may have been called by anything, such as generated code */
        return bits;
    /* The callback may have left by a tail call of its own. */
    Fit by_tail_call = gap_fit(gap, tree->end_slot, exits_of_function(unwinder, outermost));
    bits -= by_tail_call > FIT_UNSEEN && by_tail_call >= entry->fit ? 4 : 0;
    /* Last, since it reads all of the module's code. */
    return bits >= CALLBACK_LIKELY && !may_be_callback(unwinder, outermost) ? -PROOF : bits;
}

typedef struct {
    double own, inwards; /* odds of being the entry; and with those of all its callees */
} Odds;

/* The lowest slots of trees that were not believed, and yet may be alive. */
typedef struct {
    uint64_t likely, possible;
} Doubts;

static void weigh_tree(const Scene *scene, const Tree *tree, const Odds *odds, Verdict *verdict,
                       Doubts *doubts)
{
    const Contender *all = scene->contenders->all.items, *entry = NULL, *believed = NULL;
    double total = odds[tree->outermost].inwards;
    VEC_EACH (each, &scene->contenders->all) {
        if (each->tree != all[tree->outermost].tree)
            continue;
        if (!entry || odds[each - all].own > odds[entry - all].own)
            entry = each;
        if (odds[each - all].inwards >= BELIEVED * total &&
            (!believed || each->slot < believed->slot))
            believed = each;
    }
    if (!believed || total <= 0 || (verdict->contender && verdict->contender->slot < entry->slot))
        return;
    /* Above main, only what called it is alive, and not what is left of a constructor. A
     * coroutine's stack has no known end, so the next one's frames may follow. */
    const Gap *gap = scene->gap;
    bool is_stray = gap->called_back && !is_proven(scene, entry) &&
                    (gap->is_own_stack ? entry->depth <= 2 && !calls_back(entry->exits)
                                       : entry->fit <= FIT_UNSEEN);
    int bits = is_stray               ? -PROOF
               : is_root(scene, tree) ? PROOF
                                      : bits_for_callback(scene, tree, entry);
    if (bits < CALLBACK_BELIEVED && bits >= CALLBACK_LIKELY)
        doubts->likely = min_u64(doubts->likely, entry->slot);
    if (bits < CALLBACK_BELIEVED && bits > -PROOF)
        doubts->possible = min_u64(doubts->possible, entry->slot);
    if (bits >= CALLBACK_BELIEVED &&
        (!verdict->contender || believed->slot < verdict->contender->slot))
        *verdict = (Verdict){believed, odds[believed - all].own < UNDOUBTED * total};
}

bool weigh_contenders(Gap *gap, const Contenders *contenders, Verdict *verdict)
{
    const Scene scene = {gap, contenders, follow_records(gap->unwinder, gap->frame)};
    AUTO_FREE Odds *odds = allocated(calloc(contenders->all.count + 1, sizeof *odds));
    if (!odds)
        return false;
    for (size_t i = contenders->all.count; i-- > 0;) {
        const Contender *contender = &contenders->all.items[i];
        odds[i].own = is_candidate(contender) ? ldexp(1, bits_for_entry(&scene, contender)) : 0;
        odds[i].inwards += odds[i].own;
        if (contender->caller != i)
            odds[contender->caller].inwards += odds[i].inwards;
    }
    *verdict = (Verdict){0};
    Doubts doubts = {UINT64_MAX, UINT64_MAX};
    VEC_EACH (tree, &contenders->trees)
        weigh_tree(&scene, tree, odds, verdict, &doubts);
    const Contender *believed = verdict->contender;
    if (!believed)
        return true;
    /* Coming straight to _start, it has more likely lost main than stopped before that. */
    verdict->is_unsure |= (calls_back(believed->exits) && !believed->exits->is_open
                               ? doubts.possible
                               : doubts.likely) < believed->slot ||
                          (!gap->called_back && begins_thread(gap->unwinder, &believed->cursor));
    return true;
}
