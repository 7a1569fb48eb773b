#include "unwind/return_walk.h"

#include "unwind/instruction.h"

enum { WALK_MAX = 8000 };

/* Where the caller's value of a register is. */
typedef struct {
    bool settled, on_stack;
    int64_t at;
    bool is_spilled; /* the walk has seen the register stored, at `spilled_at` */
    int64_t spilled_at;
} Whereabouts;

/* Offsets count up from the frame's sp or, once the code has fallen back on it, from its fp. */
typedef struct {
    uint64_t address;
    bool from_fp, by_second_fp, sp_lost, fp_set, called;
    int64_t sp, fp, sp_at_call;
    Whereabouts callers_fp, callers_second_fp, link;
} Path;

typedef VEC(Path) Paths;

/* The last load counts, since earlier ones reload a temporary value. If it only undoes a store that
 * the walk has seen, the caller's value is still in the register. */
static void note_fate(const Path *path, int64_t sp_before, RegisterFate fate, int64_t offset,
                      Whereabouts *whereabouts)
{
    whereabouts->settled |= fate != KEPT;
    if (fate == SAVED && !whereabouts->is_spilled) {
        whereabouts->is_spilled = true;
        whereabouts->spilled_at = path->sp + offset;
    } else if (fate == RESTORED) {
        whereabouts->at = sp_before + offset;
        whereabouts->on_stack = !path->sp_lost && !(whereabouts->is_spilled &&
                                                    whereabouts->spilled_at == whereabouts->at);
    }
}

static void apply(Path *path, const Instruction *instruction)
{
    int64_t before = path->sp;
    bool fp_settled =
        (instruction->by_second_fp ? path->callers_second_fp : path->callers_fp).settled;
    if (instruction->effect == SP_MOVES) {
        path->sp += instruction->amount;
    } else if (instruction->effect == FP_MOVES) {
        path->fp += instruction->amount;
    } else if (instruction->effect == FP_FROM_SP && fp_settled) {
        path->fp = path->sp + instruction->amount;
        path->fp_set = !path->sp_lost;
    } else if (instruction->effect == SP_FROM_FP) {
        path->sp_lost = fp_settled && !path->fp_set;
        path->from_fp |= !path->fp_set;
        path->sp = path->fp + instruction->amount;
        path->by_second_fp = instruction->by_second_fp;
    } else if (instruction->effect == SP_LOST) {
        path->sp_lost = true;
    }
    if (instruction->effect == SP_FROM_FP) /* `leave` pops only after it has reset sp */
        before = path->sp - instruction->amount;
    note_fate(path, before, instruction->fp, instruction->fp_offset, &path->callers_fp);
    note_fate(path, before, instruction->second_fp, instruction->second_fp_offset,
              &path->callers_second_fp);
    note_fate(path, before, instruction->link, instruction->link_offset, &path->link);
}

/* After `call abort` the walk falls into the next function. Its return does not pop this frame, so
 * reject it. */
static bool is_own_return(const Arch *arch, const Path *path)
{
    if (path->sp_lost || path->sp < 0)
        return false;
    if (!path->called || path->from_fp)
        return true;
    return arch->pushed_by_call ? path->sp > path->sp_at_call
                                : path->link.on_stack && path->link.at >= path->sp_at_call;
}

/* Runs on from one address until control leaves. True at a return. */
static bool follow(Unwinder *unwinder, Path *path, Paths *queue, Map *visited)
{
    const Arch *arch = unwinder->arch;
    while (!map_get(visited, path->address) && visited->count < WALK_MAX &&
           unwinder->instruction_budget-- > 0 && map_put(visited, path->address, path)) {
        Instruction instruction = instruction_at(unwinder->process, path->address);
        Transfer transfer = instruction.transfer;
        if (transfer != RETURNS || instruction.link == RESTORED) /* as `pop {r4, pc}` does both */
            apply(path, &instruction);
        if (transfer == RETURNS)
            return is_own_return(arch, path);
        /* The walk has run on past a call such as of abort, into the next function's prologue. */
        if (path->called && instruction.link == SAVED && path->sp < path->sp_at_call)
            break;
        path->address += instruction.length;
        if (transfer == CALLS && !path->called) {
            path->called = true;
            path->sp_at_call = path->sp;
        }
        Path other = *path;
        other.address = instruction.target;
        if ((transfer == JUMPS || transfer == BRANCHES) && other.address)
            VEC_ADD(queue, other);
        /* A tail call through the GOT leaves the stack as a return would find it. */
        if (transfer == JUMPS && instruction.slot)
            return is_own_return(arch, path);
        if (transfer != GOES_ON && transfer != CALLS && transfer != BRANCHES)
            break;
    }
    return false;
}

static FrameShape walk(Unwinder *unwinder, uint64_t pc, bool exact)
{
    AUTO_VEC Paths queue = {0};
    CLEANUP(map_free) Map visited = {0};
    VEC_ADD(&queue, (Path){pc, .called = !exact});
    for (size_t next = 0; next < queue.count; next++) {
        Path path = queue.items[next];
        if (follow(unwinder, &path, &queue, &visited))
            return (FrameShape){
                .sp_known = !path.from_fp,
                .fp_known = path.from_fp,
                .fp_saved = path.callers_fp.on_stack,
                .second_fp_saved = path.callers_second_fp.on_stack,
                .by_second_fp = path.by_second_fp,
                .saved_second_fp = path.sp - path.callers_second_fp.at,
                .link_saved = path.link.on_stack,
                .sp = path.sp,
                .fp = path.sp,
                .saved_fp = path.sp - path.callers_fp.at,
                .saved_link = path.link.on_stack ? path.sp - path.link.at : 0,
            };
    }
    return (FrameShape){0};
}

const FrameShape *shape_by_return(Unwinder *unwinder, uint64_t pc, bool exact)
{
    static const FrameShape unknown;
    uint64_t key = hash_word(pc, exact);
    const FrameShape *shape = map_get(&unwinder->returns, key);
    if (shape)
        return shape;
    FrameShape fresh = walk(unwinder, pc, exact);
    return map_add_copy(&unwinder->returns, key, &fresh, sizeof fresh, &unwinder->arena)
               ?: &unknown;
}
