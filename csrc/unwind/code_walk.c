#include "unwind/code_walk.h"

#include "unwind/site.h"

enum { WALK_MAX = 30000 };

typedef struct {
    uint64_t address;
    FrameShape shape;
} Path;

typedef struct {
    Unwinder *unwinder;
    uint64_t goal;
    bool exact, into_calls;
    bool lost_track; /* control may have gone anywhere */
    VEC(Path) queue;
    Addresses switches; /* jumps that may go anywhere in their own function */
    Map visited;
} Walker;

static bool has_saved_fp(const FrameShape *shape, bool second)
{
    return second ? shape->second_fp_saved : shape->fp_saved;
}

/* Only the first save counts. After it, the register may be spilled like any other. */
static void note_save(const FrameShape *shape, RegisterFate fate, int64_t offset, bool *is_saved,
                      int64_t *at)
{
    if (fate == SAVED && !*is_saved && shape->sp_known) {
        *is_saved = true;
        *at = shape->sp - offset;
    }
    if (shape->sp_known && shape->sp < *at)
        *is_saved = false;
}

static void apply(const Arch *arch, FrameShape *shape, const Instruction *instruction)
{
    if (instruction->effect == SP_MOVES) {
        shape->sp -= instruction->amount;
    } else if (instruction->effect == FP_MOVES) {
        shape->fp -= instruction->amount;
    } else if (instruction->effect == FP_FROM_SP &&
               has_saved_fp(shape, instruction->by_second_fp) && !shape->fp_known) {
        /* `mov rbp, rsp` makes a frame pointer only if rbp then points at its own saved value. */
        shape->fp = shape->sp - instruction->amount;
        shape->fp_known =
            shape->sp_known && (shape->fp == shape->saved_fp || arch->lacks_frame_records);
        shape->by_second_fp = instruction->by_second_fp;
    } else if (instruction->effect != FP_FROM_SP) {
        shape->sp = shape->fp - instruction->amount;
        shape->sp_known = instruction->effect == SP_FROM_FP && shape->fp_known;
    }
    note_save(shape, instruction->fp, instruction->fp_offset, &shape->fp_saved, &shape->saved_fp);
    note_save(shape, instruction->second_fp, instruction->second_fp_offset, &shape->second_fp_saved,
              &shape->saved_second_fp);
    note_save(shape, instruction->link, instruction->link_offset, &shape->link_saved,
              &shape->saved_link);
    shape->fp_known &= has_saved_fp(shape, shape->by_second_fp);
}

/* A switch jumps through a pointer too, but mostly with its function's frame still in place. */
static bool may_be_tail_call(Unwinder *unwinder, uint64_t address)
{
    const FrameRules *rules = site_at(unwinder, address, true)->rules;
    return !rules || cfi_is_only_for_calls(rules) || cfi_has_no_frame(unwinder->arch, rules);
}

bool next_jump_out(Unwinder *unwinder, Range function, Range *rest, Instruction *jump)
{
    while (rest->start < rest->end) {
        uint64_t at = rest->start;
        *jump = instruction_at(unwinder->process, at);
        if (!jump->length || unwinder->instruction_budget-- <= 0) {
            rest->start = rest->end;
            *jump = (Instruction){.transfer = JUMPS};
            return true;
        }
        rest->start += jump->length;
        if ((jump->transfer == JUMPS || jump->transfer == BRANCHES) &&
            (jump->target ? jump->target < function.start || jump->target >= function.end
                          : may_be_tail_call(unwinder, at)))
            return true;
    }
    return false;
}

static void enqueue(Walker *walker, uint64_t address, FrameShape shape)
{
    if (!VEC_PUSH(&walker->queue, (Path){address, shape}))
        walker->lost_track = true;
}

static void follow_transfer(Walker *walker, const Instruction *instruction, const Path *path)
{
    const FrameShape *shape = &path->shape;
    Dump *dump = walker->unwinder->dump;
    bool calls = instruction->transfer == CALLS;
    if (calls && !walker->into_calls)
        return;
    uint64_t target =
        instruction->slot ? dump_code_pointer(dump, instruction->slot) : instruction->target;
    /* A variable may have pointed elsewhere when it was used. */
    Process *process = walker->unwinder->process;
    walker->lost_track |= instruction->slot && !walker->lost_track &&
                          !destination_of(process, instruction) &&
                          !import_called(process, instruction);
    if (target)
        enqueue(walker, target, calls ? (FrameShape){0} : *shape);
    else if (!calls && !walker->into_calls && (shape->sp_known ? shape->sp > 0 : shape->fp_known))
        VEC_ADD(&walker->switches, path->address - 1);
    else
        walker->lost_track = true;
}

/* Runs on from one address until control leaves. True at the goal. */
static bool follow(Walker *walker, Path *path)
{
    Process *process = walker->unwinder->process;
    Range function;
    bool bounded = process_function_at(process, path->address, &function);
    /* Stop at the function's end: after a call of abort, the next function follows. */
    while (!map_get(&walker->visited, path->address) &&
           (!bounded || path->address < function.end)) {
        if (walker->exact && path->address == walker->goal)
            return true;
        if (walker->visited.count >= WALK_MAX || walker->unwinder->instruction_budget-- <= 0 ||
            !map_put(&walker->visited, path->address, walker)) {
            walker->lost_track = true;
            break;
        }
        Instruction instruction = instruction_at(process, path->address);
        Transfer transfer = instruction.transfer;
        /* A PLT stub of several instructions is decoded as one jump. */
        if (walker->exact && transfer == JUMPS && instruction.slot &&
            !process->dump->arch->pushed_by_call &&
            walker->goal - path->address < INSTRUCTION_WINDOW)
            return true;
        path->address += instruction.length;
        if (transfer == CALLS && !walker->exact && path->address == walker->goal)
            return true;
        apply(walker->unwinder->arch, &path->shape, &instruction);
        if (transfer == CALLS || transfer == JUMPS || transfer == BRANCHES)
            follow_transfer(walker, &instruction, path);
        walker->lost_track |= transfer == UNREADABLE || transfer == UNDECODABLE;
        if (transfer != GOES_ON && transfer != CALLS && transfer != BRANCHES)
            break;
    }
    return false;
}

/* Landing pads and a switch's cases are reached in ways that the walk does not see. */
static bool visited_goal_function(const Walker *walker)
{
    Process *process = walker->unwinder->process;
    const char *name = process_name_at(process, walker->goal - !walker->exact);
    if (!name)
        return false;
    const char *cold = strstr(name, ".cold");
    VEC_EACH (path, &walker->queue) {
        const char *other = process_name_at(process, path->address);
        if (other == name || (cold && other && strlen(other) == (size_t)(cold - name) &&
                              strncmp(other, name, (size_t)(cold - name)) == 0))
            return true;
    }
    return false;
}

static void enqueue_tail_calls_of_switch(Walker *walker, uint64_t address)
{
    Range function;
    Instruction jump;
    if (!process_function_at(walker->unwinder->process, address, &function))
        return;
    for (Range rest = function; next_jump_out(walker->unwinder, function, &rest, &jump);) {
        uint64_t target = jump.target ?: destination_of(walker->unwinder->process, &jump);
        walker->lost_track |= !target;
        if (target)
            enqueue(walker, target, (FrameShape){0});
    }
}

static Walk walk(Walker *walker, uint64_t entry)
{
    enqueue(walker, entry, (FrameShape){.sp_known = true});
    for (size_t next = 0, swept = 0; next < walker->queue.count; next++) {
        Path path = walker->queue.items[next];
        if (follow(walker, &path))
            return (Walk){REACHED, path.shape};
        while (next + 1 == walker->queue.count && swept < walker->switches.count &&
               !visited_goal_function(walker))
            enqueue_tail_calls_of_switch(walker, walker->switches.items[swept++]);
    }
    if (visited_goal_function(walker))
        return (Walk){REACHED};
    bool goal_named = process_name_at(walker->unwinder->process, walker->goal - !walker->exact);
    return (Walk){walker->lost_track || (walker->switches.count && !goal_named) ? MAY_REACH
                                                                                : CANNOT_REACH};
}

const Walk *walk_code(Unwinder *unwinder, uint64_t entry, uint64_t goal, bool exact,
                      bool into_calls)
{
    static const Walk no_memory = {CANNOT_REACH};
    uint64_t key = hash_word(hash_word(entry, goal), (uint64_t)exact << 1 | into_calls);
    const Walk *result = map_get(&unwinder->walks, key);
    if (result)
        return result;
    Walker walker = {unwinder, goal, exact, into_calls};
    Walk fresh = walk(&walker, entry);
    VEC_FREE(&walker.queue);
    VEC_FREE(&walker.switches);
    map_free(&walker.visited);
    return map_add_copy(&unwinder->walks, key, &fresh, sizeof fresh, &unwinder->arena)
               ?: &no_memory;
}
