#include "unwind/odds.h"

#include "dump/runtimes.h"

enum { PLAIN_FRAME = 64, LARGE_FRAME = 256, NEAR_END = 512, START_UP_FRAMES = 3 };

bool is_proven(const Scene *scene, const Contender *contender)
{
    return (contender->slot == scene->records.readable_slot && !contender->callee_has_record) ||
           cannot_have_returned(scene->gap, contender->slot, contender->exits);
}

static bool enters_runtime(const Scene *scene, const Contender *contender)
{
    const Exits *exits = contender->exits;
    return exits->count && (!exits->is_open || contender->fit > FIT_UNSEEN) &&
           is_runtime_library(module_at(scene, exits->items[0].entry));
}

static bool is_in_crashed_thread(const Scene *scene)
{
    return scene->gap->unwinder->thread == scene->gap->dump->threads.items;
}

static const Habits *habits_if_seen(const Contender *contender)
{
    static const Habits none;
    return contender->exits->is_direct && contender->fit > FIT_UNSEEN
               ? &contender->exits->items[0].habits
               : &none;
}

bool runs_terminate_handler(const Scene *scene, const Contender *contender)
{
    return habits_if_seen(contender)->throws && scene->gap->called_back &&
           is_in_crashed_thread(scene) && is_cxx_library(scene->gap->module);
}

bool raises_fatal_signal(const Scene *scene, const Contender *contender)
{
    return habits_if_seen(contender)->raises && is_in_crashed_thread(scene) &&
           contender->slot - scene->gap->range.start <= LARGE_FRAME && is_asleep(scene->gap);
}

bool is_implausible(const Scene *scene, const Contender *contender)
{
    /* If the gap's frame is in a plugin, a call of malloc cannot have led there. */
    if (!enters_runtime(scene, contender) || contender->fit == FIT_RUNNING ||
        runs_terminate_handler(scene, contender))
        return false;
    if (!scene->gap->called_back)
        return !is_runtime_library(scene->gap->module);
    return !calls_back(contender->exits) ||
           (is_c_library(scene->gap->module) &&
            !asks_c_library_to_call_back(scene->gap, contender->exits));
}

/* The lower end of the callee's frame, and the code that would be running in it. */
static Footprint callee_of(const Scene *scene, const Contender *contender)
{
    Gap *gap = scene->gap;
    return footprint_below(gap, contender->fit == FIT_RUNNING ? gap->range.start : contender->slot);
}

int excess_of_frame(const Scene *scene, const Contender *contender)
{
    return doublings((contender->slot - callee_of(scene, contender).slot) / PLAIN_FRAME);
}

static bool has_only_small(const Exits *exits)
{
    for (size_t i = 0; i < exits->count; i++) {
        if (!exits->items[i].habits.is_small)
            return false;
    }
    return exits->count && !exits->is_open;
}

/* How many frames of its tree lie below `slot`. */
static size_t members_below(const Scene *scene, const Contender *contender, uint64_t slot)
{
    size_t count = 0;
    VEC_EACH (other, &scene->contenders->all)
        count += other->tree == contender->tree && other->slot < slot;
    return count;
}

/* Whether a callback of the C library, alive or just back, lies below it. */
static bool has_callback_below(const Scene *scene, const Contender *contender)
{
    VEC_EACH (tree, &scene->contenders->trees) {
        if (tree->end == RUN_INTO_MISSING_CODE && tree->end_slot < contender->slot &&
            is_c_library(module_at(scene, tree->beyond.registers.pc)))
            return true;
    }
    return scene->gap->called_back && is_c_library(scene->gap->module);
}

/* Whether an inner direct call already explains the function that is seen running below it. */
static bool is_outshone(const Scene *scene, const Contender *contender)
{
    VEC_EACH (other, &scene->contenders->all) {
        if (other->tree == contender->tree && other->slot < contender->slot &&
            other->exits->is_direct && other->fit > FIT_UNSEEN)
            return true;
    }
    return false;
}

static int bits_for_pointer(const Scene *scene, const Contender *contender, Footprint below)
{
    Fit fit = members_below(scene, contender, below.slot) || is_outshone(scene, contender)
                  ? FIT_NONE
                  : fit_of_pointer(scene->gap, contender->slot);
    if (fit != FIT_NONE)
        return fit == FIT_RUNNING && !contender->has_callee ? 3 : 1;
    int bits = -2 * excess_of_frame(scene, contender) -
               (is_runtime_library(module_at(scene, below.address)) ? 3 : 2);
    /* libc calls main through a pointer. With main's frame below it, that call did not enter the
     * gap. */
    if (contender->has_callee &&
        is_runtime_library(module_at(scene, contender->cursor.registers.pc)))
        bits -= contender->depth <= START_UP_FRAMES ? PROOF : 4;
    return bits;
}

/* By what the call went to, and whether that is seen to be running. */
static int bits_for_target(const Scene *scene, const Contender *contender)
{
    const Exits *exits = contender->exits;
    Footprint below = callee_of(scene, contender);
    uint64_t size = contender->slot - below.slot;
    int for_size = -2 * excess_of_frame(scene, contender);
    bool is_runtime = enters_runtime(scene, contender);
    if (is_implausible(scene, contender))
        return -PROOF;
    if (asks_c_library_to_call_back(scene->gap, exits) && has_callback_below(scene, contender))
        return exits->is_direct ? 5 : 2;
    /* Function bounds in missing code are rough. With a large frame, the next function may be the
     * one running, and this call a stale one in its buffer. */
    if (contender->fit > FIT_UNSEEN && size > LARGE_FRAME)
        return is_runtime ? 2 : for_size + 2;
    if (contender->fit > FIT_UNSEEN)
        return exits->is_direct ? 5 : size > SMALL_FRAME && has_only_small(exits) ? -2 : 2;
    if (exits->is_open)
        return bits_for_pointer(scene, contender, below);
    if (contender->fit == FIT_NONE) /* the variable that it called through has changed since */
        return for_size - PROOF;
    int bits = for_size - (exits->is_direct ? 3 : 7) -
               (size > SMALL_FRAME && has_only_small(exits) ? 3 : 0);
    /* The runtimes are full of tail calls, as from operator delete to free. */
    return bits + (is_runtime && is_runtime_library(module_at(scene, below.address)) ? 4 : 0);
}

static bool is_callee_of(const Scene *scene, const Contender *inner, const Contender *outer)
{
    while (inner->depth > outer->depth)
        inner = &scene->contenders->all.items[inner->caller];
    return inner == outer;
}

/* Evidence against `contender` from `other`, a call of the same tree that also fits the gap. */
static int bits_against(const Scene *scene, const Contender *contender, const Contender *other)
{
    const Exits *exits = contender->exits;
    Footprint below = footprint_below(scene->gap, contender->slot);
    /* If `contender` calls straight into missing code, its readable callees are stale anyway. */
    if (other->fit == FIT_NONE || (exits->is_direct && is_callee_of(scene, other, contender)))
        return 0;
    bool is_seen = other->exits->is_direct && other->fit > FIT_UNSEEN &&
                   other->slot - callee_of(scene, other).slot <= LARGE_FRAME;
    /* In `main > (pointer) > a > b > malloc`, prefer b's call: programs seldom call libc through a
     * pointer, and stale frames for a and b would seldom survive inside libc's. */
    if (exits->is_open && contender->fit <= FIT_UNSEEN && other->exits->is_direct &&
        other->depth >= contender->depth + 2 && enters_runtime(scene, other) &&
        is_runtime_library(scene->gap->module) &&
        is_runtime_library(module_at(scene, below.address)) &&
        is_callee_of(scene, other, contender))
        return 3 + (int)min_u64(other->depth - contender->depth, 5);
    /* If `other` were stale, the live frames in the gap would probably have overwritten it. Where
     * its caller was found by a guessed frame pointer, less of it had to survive. */
    if (is_seen && other->slot < below.slot) {
        bool is_guessed = scene->gap->dump->arch->lacks_frame_records &&
                          needs_frame_pointer(scene->gap->unwinder, &other->cursor);
        bool is_near = other->slot - scene->gap->range.start <= NEAR_END;
        return exits->is_direct && is_near && !is_guessed ? 6 : 3;
    }
    return contender->fit == FIT_UNSEEN && !exits->is_open && (is_seen || other->fit == FIT_RUNNING)
               ? 3
               : 0;
}

/* If this call is the live one, its tree's inner frames are stale yet intact. Each makes that less
 * likely. */
static int bits_for_dead_frames(const Scene *scene, const Contender *contender)
{
    size_t dead = members_below(scene, contender, contender->slot);
    bool has_no_room = has_only_small(contender->exits) && !contender->exits->is_direct;
    int against = 0;
    VEC_EACH (other, &scene->contenders->all) {
        if (other->tree == contender->tree && other != contender && contender->fit != FIT_RUNNING)
            against =
                (int)max_u64((uint64_t)against, (uint64_t)bits_against(scene, contender, other));
    }
    return -doublings(dead) - (dead > 3) - (has_no_room ? (int)min_u64(dead, PROOF) : 0) - against;
}

int bits_for_entry(const Scene *scene, const Contender *contender)
{
    const Contender *all = scene->contenders->all.items;
    int bits = bits_for_target(scene, contender) + bits_for_dead_frames(scene, contender) +
               (is_proven(scene, contender) ? PROOF : 0);
    /* In `main > qsort > compare` with no frame for qsort, qsort must have tail-called compare,
     * which is rare. */
    for (const Contender *at = contender; at != &all[at->caller]; at = &all[at->caller]) {
        if (all[at->caller].exits->is_direct)
            return bits - (calls_back(all[at->caller].exits) ? 7 : PROOF);
    }
    return bits;
}
