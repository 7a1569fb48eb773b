#include "report/frames.h"

#include "fingerprint/python_roles.h"
#include "languages/languages.h"
#include "report/twins.h"

enum { CYCLE_MAX = 256, TURNS_LEAST = 3, FOLDED_LEAST = 12 };

bool resolve_stacks(Process *process, const Stack *stacks, size_t count, Error *error)
{
    AUTO_VEC VEC(Lookup) lookups = {0};
    CLEANUP(map_free) Map seen = {0};
    for (const Stack *stack = stacks; stack < stacks + count; stack++) {
        VEC_EACH (frame, &stack->frames) {
            uint64_t address = frame_address(frame);
            const Module *module =
                map_get(&seen, address) ? NULL : dump_module_at(process->dump, address);
            if (module && (!map_put(&seen, address, frame) ||
                           !VEC_PUSH(&lookups, (Lookup){process_binary(process, module),
                                                        address - module->start})))
                return fail_memory(error);
        }
    }
    return resolve_all(lookups.items, lookups.count, process->progress, error);
}

typedef struct {
    size_t length, turns;
} Cycle;

/* `told` is NULL, or has the locations of those frames whose address does not tell them. */
static bool same_place(const StackFrame *frames, const Location **told, size_t a, size_t b)
{
    return frames[a].pc == frames[b].pc && (!told || told[a] == told[b]);
}

/* The cycle that starts at frames[0] and covers the most. */
static Cycle cycle_at(const StackFrame *frames, const Location **told, size_t count)
{
    Cycle best = {1, 1};
    for (size_t length = 1; length <= CYCLE_MAX && length * TURNS_LEAST <= count; length++) {
        if (!same_place(frames, told, length, 0) ||
            (best.turns > 1 && length % best.length == 0 && length < best.length * best.turns))
            continue;
        size_t end = length;
        while (end < count && same_place(frames, told, end, end - length))
            end++;
        size_t turns = end / length, covered = turns * length;
        if (turns >= TURNS_LEAST && covered >= FOLDED_LEAST && covered > best.length * best.turns)
            best = (Cycle){length, turns};
    }
    return best;
}

typedef struct {
    Analysis *analysis;
    const Noise *noise;
    Map roles; /* each plus 1, by function, file and module */
} Expander;

static Role remembered_role(Expander *expander, const Frame *frame)
{
    uint64_t key =
        hash_word(hash_word((uintptr_t)frame->function, (uintptr_t)frame->file), frame->module);
    uintptr_t known = (uintptr_t)map_get(&expander->roles, key);
    if (!known) {
        known = (uintptr_t)role_of(frame, module_of(&expander->analysis->report.modules, frame),
                                   expander->noise) +
                1;
        map_add(&expander->roles, key, (void *)known);
    }
    return (Role)(known - 1);
}

static bool expand_frame(Expander *expander, const StackFrame *physical, const Location *told,
                         Frame frame, Frames *frames)
{
    Process *process = &expander->analysis->process;
    const Location *location = told ?: unknown_location();
    uint64_t address = frame_address(physical);
    const Module *module = dump_module_at(process->dump, address);
    if (module) {
        location = told
                       ?: resolve_one(process_binary(process, module), address - module->start,
                                      process->progress);
        frame.module = (ModuleIndex)(module - process->dump->modules.items) + 1;
        frame.offset = physical->pc - module->start;
    }
    frame.language = languages_name(expander->analysis, address, &location);
    frame.pc = physical->pc;
    frame.within = physical->within;
    frame.trust = physical->trust;
    frame.signal_frame = physical->is_trampoline;
    for (uint32_t i = 0; i < location->count; i++) {
        frame.function = location->frames[i].function;
        frame.file = location->frames[i].file;
        frame.line = location->frames[i].line;
        frame.first_line = location->frames[i].first_line;
        frame.inlined = i + 1 < location->count;
        frame.after_gap = physical->after_gap && !i;
        frame.role = frame.signal_frame ? ROLE_MACHINERY : remembered_role(expander, &frame);
        frame.never_returns = frame.role != ROLE_MACHINERY && location->frames[i].never_returns;
        frame.folder = frame.role != ROLE_MACHINERY ? location->frames[i].folder : NULL;
        /* Without DWARF, an alias such as `raise` for `gsignal` looks like a folded twin. */
        bool is_alias = frame.role == ROLE_MACHINERY && !frame.file;
        frame.other_names = (Texts){frame.inlined || is_alias ? NULL : location->twins};
        while (frame.other_names.items && frame.other_names.items[frame.other_names.count])
            frame.other_names.count++;
        if (!VEC_PUSH(frames, frame))
            return false;
    }
    return true;
}

static bool expand_frames(Expander *expander, const Stack *stack, const Location **told,
                          Frames *frames)
{
    const StackFrame *physical = stack->frames.items;
    for (size_t at = 0; at < stack->frames.count;) {
        Cycle cycle = cycle_at(physical + at, told ? told + at : NULL, stack->frames.count - at);
        size_t first = frames->count;
        for (size_t i = at; i < at + cycle.length; i++) {
            Frame frame = {.repeat = (uint32_t)cycle.turns, .physical = (uint32_t)i};
            if (!expand_frame(expander, &physical[i], told ? told[i] : NULL, frame, frames))
                return false;
        }
        if (cycle.turns > 1)
            frames->items[first].cycle = (uint32_t)(frames->count - first);
        at += cycle.length * cycle.turns;
    }
    return true;
}

static bool expand_stack(Expander *expander, const Stack *stack, Frames *frames)
{
    AUTO_FREE const Location **named = languages_name_frames(expander->analysis, stack);
    if (!expand_frames(expander, stack, named, frames))
        return false;
    bool has_twins = false;
    VEC_EACH (frame, frames)
        has_twins |= frame->other_names.items != NULL;
    if (!has_twins)
        return true;
    frames->count = 0;
    AUTO_FREE const Location **told = tell_twins_apart(&expander->analysis->process, stack);
    for (size_t i = 0; told && named && i < stack->frames.count; i++)
        told[i] = told[i] ?: named[i];
    return told && expand_frames(expander, stack, told, frames);
}

bool expand_stacks(Analysis *analysis, const Noise *noise, Error *error)
{
    Expander expander = {analysis, noise};
    bool done = true;
    VEC_EACH (thread, &analysis->report.threads)
        done = done && expand_stack(&expander, thread->stack, &thread->frames);
    VEC_EACH (stack, &analysis->task_stacks)
        done = done && VEC_PUSH(&analysis->task_frames, (Frames){0}) &&
               expand_stack(&expander, stack, VEC_LAST(&analysis->task_frames));
    map_free(&expander.roles);
    return done || fail_memory(error);
}

bool expand_block_history(Analysis *analysis, const Noise *noise, Error *error)
{
    const Stack stacks[] = {analysis->allocating, analysis->freeing};
    CrashReport *crash = &analysis->report.crash;
    if (!crash->allocated.thread && !crash->freed.thread)
        return true;
    if (!resolve_stacks(&analysis->process, stacks, COUNT_OF(stacks), error))
        return false;
    Expander expander = {analysis, noise};
    bool done = expand_stack(&expander, &stacks[0], &crash->allocated.frames) &&
                expand_stack(&expander, &stacks[1], &crash->freed.frames);
    map_free(&expander.roles);
    return done || fail_memory(error);
}

void give_guests_roles(Analysis *analysis, const Noise *noise)
{
    Expander expander = {analysis, noise};
    VEC_EACH (guests, &analysis->guests) {
        VEC_EACH (guest, guests)
            guest->role = remembered_role(&expander, guest);
    }
    VEC_EACH (task, &analysis->report.tasks) {
        VEC_EACH (frame, &task->frames)
            frame->role = is_guest(frame) ? remembered_role(&expander, frame) : frame->role;
    }
    map_free(&expander.roles);
    VEC_EACH (thread, &analysis->report.threads) {
        if (analysis->has_python)
            mark_interpreter(&thread->frames, &analysis->report.modules);
    }
}
