#include "trace/tree.h"

typedef struct {
    TreeNode node;
    uint32_t parent, first_child, next_sibling;
} Branch;

/* The first branch is the root, and every branch comes after its parent. */
typedef struct {
    VEC(Branch) branches;
    Map by_parent_and_function;
} Builder;

static void free_builder(Builder *builder)
{
    VEC_FREE(&builder->branches);
    map_free(&builder->by_parent_and_function);
}

/* The branch of `function` at or above `at`, or 0. Without a limit, a path of distinct functions
 * would cost the square of its length. */
static uint32_t find_above(const Branch *branches, uint32_t at, uint32_t function)
{
    enum { REACH = 1024 };
    for (int steps = 0; at && steps < REACH; steps++, at = branches[at].parent) {
        if (branches[at].node.function == function)
            return at;
    }
    return 0;
}

static bool branch_for(Builder *builder, uint32_t parent, uint32_t function, bool fold,
                       uint32_t *index)
{
    uint64_t key = (uint64_t)parent << 32 | function;
    Branch *branches = builder->branches.items;
    bool may_repeat = fold && !map_get(&builder->by_parent_and_function, key);
    uint32_t repeated = may_repeat ? find_above(branches, parent, function) : 0;
    branches[repeated].node.recursive = true;
    size_t next = repeated ? repeated : builder->branches.count;
    Branch branch = {{function, branches[parent].node.depth + 1}, parent};
    return index_for_key(&builder->by_parent_and_function, key, next, index) &&
           (*index < builder->branches.count || VEC_PUSH(&builder->branches, branch));
}

/* Self times are summed as signed numbers, since a caller's own time is what its calls leave. */
static bool merge_calls(Builder *builder, const Trace *trace, const Standing *standings, bool fold)
{
    AUTO_FREE uint32_t *branch_of_call =
        allocated(calloc(trace->calls.count + 1, sizeof *branch_of_call));
    if (!branch_of_call || !VEC_PUSH(&builder->branches, (Branch){0}))
        return false;
    for (size_t i = 0; i < trace->calls.count; i++) {
        const TracedCall *call = &trace->calls.items[i];
        if (!standings[i].shown || call->outside_tree)
            continue;
        uint32_t parent = standings[i].parent == NO_INDEX ? 0 : branch_of_call[standings[i].parent];
        if (!branch_for(builder, parent, call->function, fold, &branch_of_call[i]))
            return false;
        TreeNode *node = &builder->branches.items[branch_of_call[i]].node;
        node->calls += call->count;
        node->self += call->time;
        builder->branches.items[parent].node.self -= call->time;
    }
    return true;
}

static void sum_totals(Builder *builder)
{
    for (size_t i = builder->branches.count - 1; i > 0; i--) {
        Branch *branch = &builder->branches.items[i];
        /* A process that is killed inside the tracer loses the time of the call it was ending. */
        if ((int64_t)branch->node.self < 0)
            branch->node.self = 0;
        branch->node.total += branch->node.self;
        builder->branches.items[branch->parent].node.total += branch->node.total;
    }
}

static bool link_children(Builder *builder)
{
    typedef struct {
        uint64_t total;
        uint32_t index;
    } Ranked;
    Branch *branches = builder->branches.items;
    AUTO_VEC VEC(Ranked) ranking = {0};
    for (uint32_t i = (uint32_t)builder->branches.count - 1; i > 0; i--) {
        if (!VEC_PUSH(&ranking, (Ranked){branches[i].node.total, i}))
            return false;
    }
    if (!VEC_SORT(&ranking))
        return false;
    VEC_EACH (ranked, &ranking) {
        Branch *branch = &branches[ranked->index];
        branch->next_sibling = branches[branch->parent].first_child;
        branches[branch->parent].first_child = ranked->index;
    }
    return true;
}

bool tree_build(const Trace *trace, const Standing *standings, bool fold, Tree *tree)
{
    CLEANUP(free_builder) Builder builder = {0};
    if (!merge_calls(&builder, trace, standings, fold))
        return false;
    sum_totals(&builder);
    if (!link_children(&builder))
        return false;
    const Branch *branches = builder.branches.items;
    for (uint32_t at = branches[0].first_child; at;) {
        if (!VEC_PUSH(tree, branches[at].node))
            return false;
        if (branches[at].first_child) {
            at = branches[at].first_child;
            continue;
        }
        while (at && !branches[at].next_sibling)
            at = branches[at].parent;
        at = branches[at].next_sibling;
    }
    return true;
}
