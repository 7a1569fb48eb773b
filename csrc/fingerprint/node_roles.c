#include "fingerprint/node_roles.h"

#include "dump/runtimes.h"

/* As a symbol table or a perf map names it: "Builtins_CEntry" or "Builtin:CEntry". */
static bool is_builtin(const Frame *frame, const char *part)
{
    return frame->function && starts_with(frame->function, "Builtin") &&
           strstr(frame->function, part);
}

static Frame *innermost_script(const Frames *frames)
{
    VEC_EACH (frame, frames) {
        if (is_builtin(frame, "Interpreter")) /* it runs a function that has no name here */
            return NULL;
        if (frame->language == LANGUAGE_GENERATED && frame->file && frame->role == ROLE_USER)
            return frame;
    }
    return NULL;
}

/* In `node::Abort < v8::internal::Builtin_HandleApiCall < Builtins_CEntry < checkout`, the bug is
 * checkout's call of node::Abort. The frames between them depend on how checkout was compiled. */
void blame_javascript(Frames *frames, const ModuleReports *modules)
{
    const Frame *script = innermost_script(frames);
    bool is_innermost = true;
    for (Frame *frame = frames->items; script && frame < script; frame++) {
        if (frame->role != ROLE_USER && frame->role != ROLE_SHARED)
            continue;
        if (is_node_module(module_of(modules, frame)->name))
            frame->role = is_innermost && !is_builtin(frame, "") ? ROLE_SHARED : ROLE_MACHINERY;
        is_innermost = false;
    }
}
