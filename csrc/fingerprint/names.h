/* The names by which frames are hashed and titled. */
#pragma once

#include "model/report.h"

/* Whether an id may be made of it. A frame outside every module is a bad call's target or generated
 * code, and has no identity unless it has a name or a hash. */
static inline bool is_kept(const Frame *frame)
{
    return (frame->role == ROLE_USER || frame->role == ROLE_SHARED) &&
           (frame->module || frame->function || frame->code_hash);
}

/* Appends `name` without the namespaces that hold a library's version, such as `json_abi_v3_11_2`.
 * One like `v2` may be a program's second API, so it goes only if `is_library`. */
void append_unversioned(Text *text, const char *name, bool is_library);
/* With line tables alone, an inlined lambda is only `operator()` or `{closure#0}`. Gives each such
 * frame the name that full debug information would most likely give it. False without memory. */
MUST_USE bool name_bare_lambdas(Frames *frames, Arena *arena);
