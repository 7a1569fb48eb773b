#include "report/frames.h"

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

/* `told` is from tell_twins_apart, or NULL. */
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

static Role remembered_role(const Frame *frame, const SourceFrame *source, const Noise *noise,
                            Map *known_roles)
{
    uint64_t key = hash_word((uintptr_t)source, (uintptr_t)frame->module);
    uintptr_t known = (uintptr_t)map_get(known_roles, key);
    if (!known) {
        known = (uintptr_t)role_of(frame, noise) + 1;
        map_add(known_roles, key, (void *)known);
    }
    return (Role)(known - 1);
}

static bool expand_frame(Process *process, const StackFrame *physical, const Location *told,
                         Frame frame, const Noise *noise, Map *known_roles, Frames *frames)
{
    const Location *location = unknown_location();
    uint64_t address = frame_address(physical);
    const Module *module = dump_module_at(process->dump, address);
    if (module) {
        Binary *binary = process_binary(process, module);
        location = told ?: resolve_one(binary, address - module->start, process->progress);
        frame.module = module->name;
        frame.module_path = module->path ?: module->found_path ?: binary->code ? binary->code->path : NULL;
        frame.offset = physical->pc - module->start;
        frame.build_id = binary->build_id.size ? &binary->build_id : NULL;
    }
    frame.pc = physical->pc;
    frame.within = physical->within;
    frame.trust = physical->trust;
    frame.is_trampoline = physical->is_trampoline;
    for (uint32_t i = 0; i < location->count; i++) {
        frame.source = location->frames[i];
        frame.inlined = i + 1 < location->count;
        frame.after_gap = physical->after_gap && !i;
        frame.role = frame.is_trampoline
                         ? ROLE_MACHINERY
                         : remembered_role(&frame, &location->frames[i], noise, known_roles);
        /* Without DWARF, a mere alias looks the same, and libc is full of those. */
        bool is_alias = frame.role == ROLE_MACHINERY && !frame.source.file;
        frame.other_names = frame.inlined || is_alias ? NULL : location->twins;
        if (!VEC_PUSH(frames, frame))
            return false;
    }
    return true;
}

static bool expand_frames(Process *process, const Stack *stack, const Location **told,
                          const Noise *noise, Map *known_roles, Frames *frames)
{
    const StackFrame *physical = stack->frames.items;
    for (size_t at = 0; at < stack->frames.count;) {
        Cycle cycle = cycle_at(physical + at, told ? told + at : NULL, stack->frames.count - at);
        size_t first = frames->count;
        for (size_t i = at; i < at + cycle.length; i++) {
            Frame frame = {.repeat = (uint32_t)cycle.turns, .physical = (uint32_t)i};
            if (!expand_frame(process, &physical[i], told ? told[i] : NULL, frame, noise,
                              known_roles, frames))
                return false;
        }
        if (cycle.turns > 1)
            frames->items[first].cycle = (uint32_t)(frames->count - first);
        at += cycle.length * cycle.turns;
    }
    return true;
}

bool expand_stack(Process *process, const Stack *stack, const Noise *noise, Map *known_roles,
                  Frames *frames, Error *error)
{
    size_t first = frames->count;
    if (!expand_frames(process, stack, NULL, noise, known_roles, frames))
        return fail_memory(error);
    bool has_twins = false;
    for (size_t i = first; i < frames->count; i++)
        has_twins |= frames->items[i].other_names != NULL;
    if (!has_twins)
        return true;
    frames->count = first;
    AUTO_FREE const Location **told = tell_twins_apart(process, stack);
    return (told && expand_frames(process, stack, told, noise, known_roles, frames)) ||
           fail_memory(error);
}
