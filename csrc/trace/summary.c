#include "trace/summary.h"

#include <inttypes.h>

/* A frame on the path to the current node, during a walk over the tree. */
typedef struct {
    uint32_t key;      /* its function, or its cycle */
    uint32_t previous; /* the depth of the nearest frame above with the same key, or 0 */
    uint32_t level;    /* how many frames have that key, down to this one */
    uint32_t joined;   /* the frames from this depth down to this one are known to share a cycle */
} Step;

typedef struct {
    VEC(Step) path;      /* by depth; the first is no frame */
    uint32_t *innermost; /* by key: a depth, or 0 */
} Walk;

static void free_walk(Walk *walk)
{
    VEC_FREE(&walk->path);
    free(walk->innermost);
}

static bool start_walk(Walk *walk, const Trace *trace)
{
    walk->innermost = allocated(calloc(trace->functions.count + 1, sizeof *walk->innermost));
    return walk->innermost && VEC_PUSH(&walk->path, (Step){0});
}

static const Step *step_to(Walk *walk, uint32_t depth, uint32_t key)
{
    for (; walk->path.count > depth; walk->path.count--)
        walk->innermost[VEC_LAST(&walk->path)->key] = VEC_LAST(&walk->path)->previous;
    uint32_t previous = walk->innermost[key];
    walk->innermost[key] = depth;
    Step step = {key, previous, walk->path.items[previous].level + 1, depth};
    return VEC_PUSH(&walk->path, step) ? VEC_LAST(&walk->path) : NULL;
}

static uint32_t cycle_of(FunctionTotals *functions, uint32_t function)
{
    while (functions[function].cycle != function)
        function = functions[function].cycle = functions[functions[function].cycle].cycle;
    return function;
}

/* Every frame between two calls of one function is part of its cycle. The call graph alone would
 * also join functions that call each other on different occasions, with no recursion. */
static void join_cycle(Walk *walk, FunctionTotals *functions)
{
    const Step last = *VEC_LAST(&walk->path);
    for (uint32_t depth = last.joined; depth > last.previous;) {
        Step *step = &walk->path.items[depth];
        functions[cycle_of(functions, step->key)].cycle = cycle_of(functions, last.key);
        depth = step->joined - 1;
        step->joined = (uint32_t)min_u64(step->joined, last.previous);
    }
}

static bool total_functions(const Trace *trace, Summary *summary)
{
    CLEANUP(free_walk) Walk walk = {0};
    if (!start_walk(&walk, trace))
        return false;
    VEC_EACH (node, &summary->tree) {
        const Step *step = step_to(&walk, node->depth, node->function);
        if (!step)
            return false;
        FunctionTotals *totals = &summary->functions[node->function];
        totals->shown = true;
        totals->calls += node->calls;
        totals->self += node->self;
        totals->total += step->previous ? 0 : node->total;
        totals->max_level = (uint32_t)max_u64(totals->max_level, step->level);
        if (step->previous)
            join_cycle(&walk, summary->functions);
    }
    return true;
}

static bool measure_cycles(const Trace *trace, Summary *summary)
{
    CLEANUP(free_walk) Walk walk = {0};
    if (!start_walk(&walk, trace))
        return false;
    for (uint32_t i = 0; i < trace->functions.count; i++)
        summary->functions[i].cycle = cycle_of(summary->functions, i);
    VEC_EACH (node, &summary->tree) {
        const Step *step = step_to(&walk, node->depth, summary->functions[node->function].cycle);
        if (!step)
            return false;
        FunctionTotals *cycle = &summary->functions[step->key];
        cycle->cycle_depth = (uint32_t)max_u64(cycle->cycle_depth, step->level);
    }
    return true;
}

/* The tree counts the time of these calls as their callers' own. */
static void add_calls_outside_tree(const Trace *trace, Summary *summary)
{
    VEC_EACH (call, &trace->calls) {
        summary->calls_outside_tree += call->outside_tree ? call->count : 0;
        if (!call->outside_tree || !summary->standings[call - trace->calls.items].shown)
            continue;
        FunctionTotals *totals = &summary->functions[call->function];
        totals->shown = true;
        totals->calls += call->count;
        totals->total += call->outermost_time;
        totals->self += call->time;
        totals->max_level = trace->functions.items[call->function].max_level;
        summary->functions[call->caller].self -= call->time;
    }
    for (size_t i = 0; i < trace->functions.count; i++) {
        FunctionTotals *totals = &summary->functions[i];
        totals->self = (int64_t)totals->self < 0 ? 0 : totals->self;
        totals->total = max_u64(totals->total, totals->self);
    }
}

static bool total_edges(const Trace *trace, Summary *summary)
{
    CLEANUP(map_free) Map indices = {0};
    VEC_EACH (call, &trace->calls) {
        if (!call->count || !summary->standings[call - trace->calls.items].shown)
            continue;
        uint64_t key = hash_word((uint64_t)call->caller << 32 | call->function, call->site);
        uint32_t index;
        if (!index_for_key(&indices, key, summary->edges.count, &index) ||
            (index == summary->edges.count &&
             !VEC_PUSH(&summary->edges, (CallEdge){call->caller, call->function, call->site})))
            return false;
        summary->edges.items[index].calls += call->count;
    }
    return true;
}

bool summarize(Trace *trace, const Filter *filter, Summary *summary, Error *error)
{
    summary->standings = filter_calls(trace, filter);
    summary->functions = allocated(calloc(trace->functions.count + 1, sizeof *summary->functions));
    if (!summary->standings || !summary->functions)
        return fail_memory(error);
    for (uint32_t i = 0; i < trace->functions.count; i++)
        summary->functions[i].cycle = i;
    if (!tree_build(trace, summary->standings, false, &summary->tree) ||
        !tree_build(trace, summary->standings, true, &summary->folded_tree) ||
        !total_functions(trace, summary) || !measure_cycles(trace, summary) ||
        !total_edges(trace, summary))
        return fail_memory(error);
    add_calls_outside_tree(trace, summary);
    return !summary->calls_outside_tree ||
           trace_warn(trace,
                      "%" PRIu64 " calls exceeded the limit on call paths. The tree, the depths "
                      "of cycles and all filtered results omit them; the unfiltered tables count "
                      "them. To keep more, raise GDBEXT_TRACE_PATHS and record again",
                      summary->calls_outside_tree) ||
           fail_memory(error);
}

void summary_free(Summary *summary)
{
    free(summary->standings);
    free(summary->functions);
    VEC_FREE(&summary->tree);
    VEC_FREE(&summary->folded_tree);
    VEC_FREE(&summary->edges);
}
