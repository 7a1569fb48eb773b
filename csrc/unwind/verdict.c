#include "unwind/verdict.h"

#include "dump/runtimes.h"
#include "unwind/callbacks.h"
#include "unwind/odds.h"
#include "unwind/recover.h"

/* A frame is listed if it and its callees together have this share of their tree's odds. */
static const double BELIEVED = 0.99;
static const double UNDOUBTED = 0.9;

enum { CALLBACK_BELIEVED = 6, CALLBACK_LIKELY = 2, ROOMY_BITS = 3, SIBLING_BITS = 5 };

static const Contender *outermost_of(const Scene *scene, const Tree *tree)
{
    return &scene->contenders->all.items[tree->outermost];
}

static bool is_mains(const Scene *scene, const Tree *tree)
{
    return is_main(scene->gap->unwinder, &outermost_of(scene, tree)->cursor);
}

/* The thread's own function, or main: nothing but the runtime is above it. */
static bool is_root(const Scene *scene, const Tree *tree)
{
    Gap *gap = scene->gap;
    Unwinder *unwinder = gap->unwinder;
    if (tree->end == RUN_INTO_SIGNAL_FRAME)
        return is_signal_frame_alive(unwinder, cursor_sp(unwinder, &tree->beyond));
    bool is_last = true, is_last_of_main = is_mains(scene, tree);
    VEC_EACH (other, &scene->contenders->trees) {
        /* dlopen, for one, keeps copies of its return address. */
        is_last_of_main &= other->end_slot <= tree->end_slot || !is_mains(scene, other);
        is_last &= other->end_slot <= tree->end_slot || other->end != RUN_INTO_MISSING_CODE;
    }
    if (is_mains(scene, tree))
        return is_last_of_main;
    if (tree->end != RUN_INTO_MISSING_CODE || begins_thread(unwinder, &tree->beyond))
        return tree->end != RUN_FADES;
    const Module *module = module_at(scene, tree->beyond.registers.pc);
    if (!is_runtime_library(module) || is_loader(module))
        return false;
    if (!gap->is_own_stack) /* a coroutine's, which makecontext began */
        return !gap->called_back && tree == scene->contenders->trees.items;
    return is_last && has_only_runtime_above(gap, tree->end_slot);
}

/* Whether an outer call, as of qsort, explains why the runtime would call this tree. */
static bool is_asked_for(const Scene *scene, const Tree *tree)
{
    bool by_c_library = is_c_library(module_at(scene, tree->beyond.registers.pc));
    VEC_EACH (outer, &scene->contenders->all) {
        const Exits *exits = outer->exits;
        if (outer->slot > tree->end_slot &&
            scene->contenders->trees.items[outer->tree].end != RUN_HOLDS &&
            (by_c_library ? asks_c_library_to_call_back(scene->gap, exits)
                          : outer->fit > FIT_UNSEEN && calls_back(exits)))
            return true;
    }
    return false;
}

/* Whether another tree, which reaches further out, has a frame within this one's part of the stack.
 * Both cannot be live. */
static bool is_crossed(const Scene *scene, const Tree *tree, const Contender *entry)
{
    VEC_EACH (other, &scene->contenders->all) {
        if (other->slot <= tree->end_slot &&
            (other->slot > entry->slot || other->fit > FIT_UNSEEN) &&
            scene->contenders->trees.items[other->tree].end_slot > tree->end_slot)
            return true;
    }
    return false;
}

/* If two trees both call the running strcoll, one is stale, from an earlier iteration. */
static bool has_running_twin(const Scene *scene, const Contender *entry)
{
    VEC_EACH (other, &scene->contenders->all) {
        if (other->tree != entry->tree && other->fit == FIT_RUNNING && !calls_back(other->exits))
            return true;
    }
    return false;
}

/* The evidence that a callback's tree, such as qsort's comparison function, is still running.
 * `entry` is its likeliest call into the gap. */
static int bits_for_callback(const Scene *scene, const Tree *tree, const Contender *entry)
{
    Gap *gap = scene->gap;
    Unwinder *unwinder = gap->unwinder;
    uint64_t outermost = outermost_of(scene, tree)->cursor.registers.pc - 1;
    const char *name = process_name_at(unwinder->process, outermost);
    if (is_proven(scene, entry) && !is_mains(scene, tree))
        return PROOF;
    if (is_mains(scene, tree) || is_implausible(scene, entry) ||
        !habits_of(module_at(scene, outermost), name).may_call_back)
        return -PROOF;
    if (tree->end == RUN_INTO_SIGNAL_FRAME) /* which does not show that its handler still runs */
        return raises_fatal_signal(scene, entry) ? PROOF : 0;
    int bits = 2 * doublings(entry->depth);
    if (entry->fit == FIT_RUNNING)
        bits += has_running_twin(scene, entry) ? 0 : 4;
    else if (entry->fit <= FIT_UNSEEN)
        bits += (entry->exits->is_open ? 2 : 0) - excess_of_frame(scene, entry);
    bits -= is_runtime_library(module_at(scene, entry->cursor.registers.pc)) ? 6 : 0;
    bits -= is_crossed(scene, tree, entry) ? 5 : 0;
    if (tree->end == RUN_FADES) /* it may have been called by anything, such as generated code */
        return bits;
    const Module *caller = module_at(scene, tree->beyond.registers.pc);
    if (is_runtime_library(caller) && !is_asked_for(scene, tree))
        bits -= 6;
    else if (is_c_library(caller) && entry->fit == FIT_SEEN && entry->exits->is_direct &&
             !gap->called_back)
        bits += 4;
    /* The callback may have left by a tail call of its own. */
    Fit by_tail_call = gap_fit(gap, tree->end_slot, exits_of_function(unwinder, outermost));
    bits -= by_tail_call > FIT_UNSEEN && by_tail_call >= entry->fit ? 4 : 0;
    /* Last, since it reads all of the module's code. */
    return bits >= CALLBACK_LIKELY && !may_be_callback(unwinder, outermost) ? -PROOF : bits;
}

/* Rejects stale frames above the code that called back: those that a static constructor left above
 * main, or those of the neighbouring coroutine's stack. */
static bool is_stray(const Scene *scene, const Contender *entry)
{
    const Gap *gap = scene->gap;
    return gap->called_back && !is_proven(scene, entry) && !runs_terminate_handler(scene, entry) &&
           (gap->is_own_stack ? entry->depth <= 2 && !calls_back(entry->exits)
                              : entry->fit <= FIT_UNSEEN);
}

/* Once main has returned, exit's frames take its place, and its last call may survive in a hole of
 * theirs. That call is stale if it does not explain what runs: a destructor that libc has called.
 */
static bool has_main_returned(const Scene *scene, const Tree *tree, const Contender *entry)
{
    if (entry->depth > 1 || !is_mains(scene, tree) || is_proven(scene, entry))
        return false;
    if (scene->gap->called_back)
        return is_c_library(scene->gap->module) && is_implausible(scene, entry);
    VEC_EACH (other, &scene->contenders->all) {
        const Tree *own = &scene->contenders->trees.items[other->tree];
        if (own->end_slot < entry->slot && other->exits->is_direct && other->fit == FIT_RUNNING &&
            is_c_library(module_at(scene, own->beyond.registers.pc)))
            return entry->exits->is_direct && entry->fit <= FIT_UNSEEN;
    }
    return false;
}

typedef struct {
    double own, inwards; /* odds of being the entry; and with those of all its callees */
} Odds;

/* Not ldexp, for which the engine would have to load libm. */
static double odds_of(int bits)
{
    double power = (double)(UINT64_C(1) << min_u64((uint64_t)abs(bits), 63));
    return bits < 0 ? 1 / power : power;
}

/* A large buffer in a missing function can hold a whole stale chain. So an outer call through a
 * pointer always keeps some of the odds. */
static void keep_sibling_possible(const Scene *scene, size_t index, Odds *odds)
{
    const Contender *all = scene->contenders->all.items;
    if (is_proven(scene, &all[index]) || excess_of_frame(scene, &all[index]) < ROOMY_BITS ||
        is_runtime_library(scene->gap->module))
        return;
    for (size_t at = index; at != all[at].caller;) {
        at = all[at].caller;
        if (all[at].exits->is_open &&
            !is_runtime_library(module_at(scene, all[at].cursor.registers.pc))) {
            double least = odds[index].own / (1 << SIBLING_BITS);
            odds[at].own = odds[at].own > least ? odds[at].own : least;
            return;
        }
    }
}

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
    int bits = is_stray(scene, entry) || has_main_returned(scene, tree, entry) ? -PROOF
               : is_root(scene, tree)                                          ? PROOF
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
    VEC_EACH (contender, &contenders->all) {
        if (is_candidate(contender))
            odds[contender - contenders->all.items].own =
                odds_of(bits_for_entry(&scene, contender));
    }
    for (size_t i = contenders->all.count; i-- > 0;) {
        const Contender *contender = &contenders->all.items[i];
        if (contender->exits->count && is_candidate(contender))
            keep_sibling_possible(&scene, i, odds);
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
    bool asks = calls_back(believed->exits) && !believed->exits->is_open;
    /* If the first frame found is _start, main was probably lost in the gap. */
    verdict->is_unsure |= (asks ? doubts.possible : doubts.likely) < believed->slot ||
                          (!gap->called_back && begins_thread(gap->unwinder, &believed->cursor));
    return true;
}
