#include "unwind/gap.h"

#include <signal.h>

#include "base/reader.h"
#include "dump/runtimes.h"
#include "unwind/landmarks.h"
#include "unwind/stopped.h"

enum { GAP_MAX = 256 << 10, FUNCTION_REACH = 16 << 10, SEARCH_BLOCK = 512 };
enum { SMALL_FRAME_MAX = 128, SMALL_DEPTH_MAX = 768, THREAD_START_FRAME = 256, ENTRY_SIZE = 64 };

uint64_t top_of_own_stack(const Unwinder *unwinder, uint64_t sp)
{
    const Segment *stack = dump_stack_at(unwinder->dump, sp);
    uint64_t tops[] = {dump_auxv(unwinder->dump, AT_RANDOM), unwinder->thread->thread_pointer};
    for (size_t i = 0; stack && i < COUNT_OF(tops); i++) {
        if (tops[i] > sp && tops[i] < stack->end)
            return tops[i];
    }
    return 0;
}

Gap gap_above(Unwinder *unwinder, const Cursor *frame, bool called_back)
{
    Dump *dump = unwinder->dump;
    uint64_t sp = cursor_sp(unwinder, frame);
    const Segment *stack = dump_stack_at(dump, sp);
    Gap gap = {unwinder, dump, frame, dump_module_at(dump, frame->registers.pc), called_back};
    if (!stack)
        return gap;
    uint64_t top = top_of_own_stack(unwinder, sp);
    gap.is_own_stack = top || !unwinder->thread->thread_pointer;
    top = top ?: stack->end;
    gap.searched = gap.range.start = max_u64(sp + -sp % dump->arch->word, stack->start);
    gap.range.end = min_u64(top, gap.range.start + GAP_MAX);
    uint8_t last;
    gap.reaches_top = gap.range.end == top && dump_peek(dump, top - 1, &last, 1);
    return gap;
}

void gap_free(Gap *gap)
{
    VEC_FREE(&gap->code_words);
    VEC_FREE(&gap->footprints);
}

static void search_block(Gap *gap)
{
    Unwinder *unwinder = gap->unwinder;
    Dump *dump = unwinder->dump;
    uint8_t block[SEARCH_BLOCK];
    size_t word = dump->arch->word, size = min_u64(sizeof block, gap->range.end - gap->searched);
    Reader words = reader_over(block, dump_peek(dump, gap->searched, block, size));
    unwinder->scan_budget -= (int64_t)(size / word);
    for (size_t at = 0; at + word <= words.size; at += word) {
        uint64_t slot = gap->searched + at;
        uint64_t address = read_uint(&words, word) & dump->code_mask;
        if (!address || !dump_is_code(dump, address))
            continue;
        if (!VEC_PUSH(&gap->code_words, (Footprint){slot, address}) ||
            (site_at(unwinder, address, false)->is_missing &&
             !VEC_PUSH(&gap->footprints, (Footprint){slot, address - 1})))
            break;
    }
    gap->searched += size;
}

static bool can_search(const Gap *gap, uint64_t end)
{
    return gap->searched < min_u64(end, gap->range.end) && gap->unwinder->scan_budget > 0;
}

static void search_up_to(Gap *gap, uint64_t end)
{
    while (can_search(gap, end))
        search_block(gap);
}

bool nth_code_word(Gap *gap, size_t index, uint64_t end, Footprint *found)
{
    while (index >= gap->code_words.count && can_search(gap, end))
        search_block(gap);
    if (index >= gap->code_words.count)
        return false;
    *found = gap->code_words.items[index];
    return found->slot < end;
}

bool is_just_pushed(const Gap *gap, uint64_t slot)
{
    return slot == gap->range.start && gap->frame->exact && gap->dump->arch->pushed_by_call;
}

static bool is_aligned_like(const Gap *gap, uint64_t slot, uint64_t other)
{
    enum { USUAL_ALIGNMENT = 16 };
    return (slot - other) % (gap->dump->arch->call_alignment ?: USUAL_ALIGNMENT) == 0;
}

Footprint footprint_below(Gap *gap, uint64_t slot)
{
    search_up_to(gap, slot);
    const Footprint *last = VEC_FLOOR(&gap->footprints, slot - 1);
    for (size_t i = last ? (size_t)(last - gap->footprints.items) + 1 : 0; i-- > 0;) {
        /* gcc does not align the stack for a call to a leaf in the same file. */
        uint64_t at = gap->footprints.items[i].slot;
        if (is_aligned_like(gap, slot, at) || is_just_pushed(gap, at))
            return gap->footprints.items[i];
    }
    return (Footprint){gap->range.start - gap->dump->arch->word, cursor_address(gap->frame)};
}

bool has_only_runtime_above(Gap *gap, uint64_t slot)
{
    if (!gap->reaches_top)
        return false;
    search_up_to(gap, gap->range.end);
    VEC_EACH (print, &gap->footprints) {
        if (print->slot >= slot && is_aligned_like(gap, slot, print->slot) &&
            !is_runtime_library(dump_module_at(gap->dump, print->address)))
            return false;
    }
    return true;
}

static bool is_in_function(Gap *gap, const Module *user, uint64_t entry, uint64_t address)
{
    return address - entry < FUNCTION_REACH &&
           landmark_before(gap->unwinder, user, address).address <= entry;
}

/* A call of malloc cannot be far up the stack, unless malloc is aborting or the loader is binding a
 * symbol for it. */
static bool is_too_deep(const Gap *gap, uint64_t slot)
{
    const Dump *dump = gap->dump;
    bool aborts = dump->signal.number == SIGABRT && gap->unwinder->thread == dump->threads.items;
    return slot - gap->range.start > SMALL_DEPTH_MAX && !aborts && !is_loader(gap->module);
}

static const Module *caller_at(Dump *dump, uint64_t slot)
{
    return dump_module_at(dump, dump_peek_code_pointer(dump, slot));
}

bool is_asleep(const Gap *gap)
{
    return gap->frame->exact && in_system_call(gap->unwinder->process, &gap->frame->registers);
}

static Fit fit_of_exit(Gap *gap, uint64_t slot, const Exit *exit)
{
    Dump *dump = gap->dump;
    const Module *user = caller_at(dump, slot);
    const Module *module = dump_module_at(dump, exit->entry);
    bool small = exit->habits.is_small;
    if (small && is_too_deep(gap, slot))
        return FIT_NONE;
    uint64_t reach = small ? SMALL_FRAME_MAX : GAP_MAX;
    Footprint own = footprint_below(gap, gap->range.start);
    if (slot - own.slot <= reach && is_in_function(gap, user, exit->entry, own.address))
        return FIT_RUNNING;
    /* A waiting function may have made a tail call, as condition_variable::wait does to
     * pthread_cond_wait. */
    if (exit->habits.waits && is_asleep(gap) && slot - own.slot <= SMALL_DEPTH_MAX)
        return FIT_SEEN;
    /* The C library jumps to no other library's code. */
    bool may_have_left = !is_c_library(module) || is_c_library(dump_module_at(dump, own.address));
    for (Footprint print = footprint_below(gap, slot);
         print.slot != own.slot && slot - print.slot <= reach;
         print = footprint_below(gap, print.slot)) {
        if (is_in_function(gap, user, exit->entry, print.address))
            return FIT_SEEN;
        may_have_left |= is_c_library(dump_module_at(dump, print.address));
    }
    return may_have_left ? FIT_UNSEEN : FIT_NONE;
}

Fit gap_fit(Gap *gap, uint64_t slot, const Exits *exits)
{
    Fit best = FIT_NONE;
    if (exits->is_direct && exits->is_unbound &&
        !is_loader(gap->module)) /* it has never been made */
        return best;
    for (size_t i = 0; i < exits->count; i++)
        best = max_u64(best, fit_of_exit(gap, slot, &exits->items[i]));
    return best;
}

Fit fit_of_pointer(Gap *gap, uint64_t slot)
{
    Dump *dump = gap->dump;
    Footprint print = footprint_below(gap, slot);
    uint64_t size = slot - print.slot;
    if (size > SMALL_FRAME_MAX || !is_runtime_library(dump_module_at(dump, print.address)))
        return FIT_NONE;
    Landmark landmark = landmark_before(gap->unwinder, caller_at(dump, slot), print.address);
    const Exits *exits = exits_of_slot(gap->unwinder, landmark.holder);
    const Habits *habits = &exits->items[0].habits;
    if (exits->is_direct && habits->waits && is_asleep(gap))
        return FIT_RUNNING;
    bool is_virtual = !exits->is_direct &&
                      dump_module_at(dump, landmark.holder) == caller_at(dump, slot) &&
                      print.address - landmark.address < TINY_FUNCTION;
    bool is_small = exits->is_direct && habits->is_small && gap_fit(gap, slot, exits) > FIT_UNSEEN;
    return size > SMALL_FRAME ? FIT_NONE
           : is_virtual       ? FIT_RUNNING
           : is_small         ? FIT_SEEN
                              : FIT_NONE;
}

bool cannot_have_returned(Gap *gap, uint64_t slot, const Exits *exits)
{
    if (is_just_pushed(gap, slot))
        return true;
    if (!exits->is_direct || (!exits->is_unbound && !exits->items[0].habits.never_returns) ||
        (gap->called_back && !calls_back(exits)))
        return false;
    if (exits->is_unbound)
        return is_loader(gap->module);
    /* If `call abort` ends a function, its return address equals the next function's address. So
     * this word may be only a function pointer. */
    Process *process = gap->unwinder->process;
    uint64_t address = dump_peek_word(process->dump, slot);
    Range function;
    return !process_extent_at(process, address, &function) || function.start != address ||
           gap_fit(gap, slot, exits) > FIT_UNSEEN;
}

bool asks_c_library_to_call_back(const Gap *gap, const Exits *exits)
{
    for (size_t i = 0; i < exits->count; i++) {
        const Exit *exit = &exits->items[i];
        if (exit->import && exit->habits.may_call_back && !exits->is_unbound &&
            (!exit->entry || is_c_library(dump_module_at(gap->dump, exit->entry))))
            return true;
    }
    return false;
}

bool begins_thread(Unwinder *unwinder, const Cursor *frame)
{
    const char *name = process_name_at(unwinder->process, cursor_address(frame));
    if (name)
        return in_word_list("_start _start_c clone __clone clone3 __clone3", name);
    return !frame->exact && (frame->registers.pc - (dump_auxv(unwinder->dump, AT_ENTRY) &
                                                    unwinder->dump->code_mask) <
                                 ENTRY_SIZE ||
                             exits_thread(unwinder->process, frame->registers.pc));
}

bool is_at_thread_start(Unwinder *unwinder, const Cursor *frame)
{
    CLEANUP(gap_free) Gap gap = gap_above(unwinder, frame, false);
    if (!is_runtime_library(gap.module) || !gap.is_own_stack ||
        !has_only_runtime_above(&gap, return_slot(unwinder, frame)))
        return false;
    Footprint found;
    for (size_t i = 0; nth_code_word(&gap, i, gap.range.end, &found); i++) {
        /* With ARM32's large jmp_buf in between, _start is further from main than that. */
        Cursor above = cursor_at(unwinder, found.address, found.slot, TRUST_SCAN);
        if (found.slot >= gap.range.start + THREAD_START_FRAME &&
            site_of(unwinder, &above)->call.transfer == CALLS && !begins_thread(unwinder, &above))
            return false;
    }
    return true;
}
