#include "trace/filter.h"

#include <fnmatch.h>

enum { WANTED = 1, EXCLUDED = 2, IN_MODULE = 4 };

/* The first test lets `operator[]` be typed as it is. */
static bool matches(const char *pattern, const char *text)
{
    return strcmp(pattern, text) == 0 || fnmatch(pattern, text, 0) == 0;
}

/* A C++ function matches with or without its parameters. */
static bool function_matches(const Trace *trace, const TracedPlace *function, const char *pattern)
{
    const char *name = function->function;
    if (!name || matches(pattern, name))
        return name;
    const char *at = strrchr(name, ')');
    for (int open = 0; at && at > name; at--) {
        open += (*at == ')') - (*at == '(');
        if (!open) {
            AUTO_FREE char *bare = allocated(strndup(name, (size_t)(at - name)));
            return bare && matches(pattern, bare);
        }
    }
    return false;
}

static bool module_matches(const Trace *trace, const TracedPlace *function, const char *pattern)
{
    if (function->module == NO_INDEX)
        return false;
    const Module *module = &trace->modules.items[function->module];
    return matches(pattern, module->name) || (module->path && matches(pattern, module->path));
}

static bool mark_matches(Trace *trace, const Strings *patterns, uint8_t mark, uint8_t *marks)
{
    VEC_EACH (pattern, patterns) {
        bool any = false;
        VEC_EACH (function, &trace->functions) {
            if ((mark == IN_MODULE ? module_matches : function_matches)(trace, function,
                                                                        *pattern)) {
                marks[function - trace->functions.items] |= mark;
                any = true;
            }
        }
        if (!any && !trace_warn(trace, "no traced %s matches '%s'; * stands for any text",
                                mark == IN_MODULE ? "module" : "function", *pattern))
            return false;
    }
    return true;
}

Standing *filter_calls(Trace *trace, const Filter *filter)
{
    AUTO_FREE uint8_t *marks = allocated(calloc(trace->functions.count + 1, 1));
    AUTO_FREE Standing *standings = allocated(calloc(trace->calls.count + 1, sizeof *standings));
    if (!marks || !standings || !mark_matches(trace, &filter->functions, WANTED, marks) ||
        !mark_matches(trace, &filter->excluded, EXCLUDED, marks) ||
        !mark_matches(trace, &filter->modules, IN_MODULE, marks))
        return NULL;
    bool filtering =
        filter->functions.count || filter->excluded.count || filter->modules.count || filter->depth;
    const Standing top = {.parent = NO_INDEX, .within_wanted = !filter->functions.count};
    for (size_t i = 0; i < trace->calls.count; i++) {
        const TracedCall *call = &trace->calls.items[i];
        const Standing *above = call->parent == NO_INDEX ? &top : &standings[call->parent];
        Standing *standing = &standings[i];
        uint8_t mark = marks[call->function];
        standing->parent = above->shown ? call->parent : above->parent;
        standing->within_wanted = above->within_wanted || (mark & WANTED);
        /* Without its path, a call cannot be judged. */
        standing->pruned = above->pruned || (mark & EXCLUDED) ||
                           (filtering && call->outside_tree) ||
                           (filter->depth && above->depth >= filter->depth);
        standing->shown = standing->within_wanted && !standing->pruned &&
                          (!filter->modules.count || (mark & IN_MODULE));
        standing->depth = above->depth + standing->shown;
    }
    return TAKE(standings);
}
