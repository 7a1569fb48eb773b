/* The call tree: calls with the same path are merged, whatever their thread, process or line. */
#pragma once

#include "trace/filter.h"

typedef struct {
    uint32_t function;
    uint32_t depth; /* from 1 */
    uint64_t calls, total, self;
    bool recursive; /* in a folded tree: it stands for calls within its own, too */
} TreeNode;

/* Each node comes before its children, and those come longest first. */
typedef VEC(TreeNode) Tree;

/* If `fold` is set, a recursive call is counted in the node of the call that it repeats. False when
 * memory runs out. */
bool tree_build(const Trace *trace, const Standing *standings, bool fold, Tree *tree);
