#include "fingerprint/engine_roles.h"

#include "dump/runtimes.h"
#include "fingerprint/names.h"

/* As a symbol table or a perf map names it: "Builtins_CEntry" or "Builtin:CEntry". */
static bool is_builtin(const Frame *frame, const char *part)
{
    return frame->function && starts_with(frame->function, "Builtin") &&
           strstr(frame->function, part);
}

static bool is_in_engine(const Frame *frame, const ModuleReports *modules)
{
    const char *name = module_of(modules, frame)->name;
    return is_node_module(name) || is_jvm_module(name);
}

/* V8's interpreter runs a function that has no name here. */
static bool is_nameless_function(const Frame *frame)
{
    return is_builtin(frame, "Interpreter") || is_nameless_generated(frame);
}

/* What Node's perf map lists without a file, such as a regular expression, is no function. */
static Frame *innermost_hosted(const Frames *frames, const ModuleReports *modules, Kind kind)
{
    bool is_java = false;
    VEC_EACH (frame, frames) {
        if (is_builtin(frame, "Interpreter"))
            return NULL;
        is_java |= is_jvm_module(module_of(modules, frame)->name);
        if (is_java && kind == KIND_ABORT) /* one of its own checks has failed */
            return NULL;
        if (frame->language == LANGUAGE_GENERATED && frame->role == ROLE_USER &&
            (is_java ? frame->function : frame->file))
            return frame;
    }
    return NULL;
}

/* In `node::Abort < v8::internal::Builtin_HandleApiCall < Builtins_CEntry < checkout`, the bug is
 * checkout's call of node::Abort. The frames between them depend on how checkout was compiled. */
void blame_hosted_function(Frames *frames, const ModuleReports *modules, Kind kind)
{
    const Frame *hosted = innermost_hosted(frames, modules, kind);
    bool is_innermost = true;
    for (Frame *frame = frames->items; hosted && frame < hosted; frame++) {
        if (frame->role != ROLE_USER && frame->role != ROLE_SHARED)
            continue;
        if (is_in_engine(frame, modules))
            frame->role = is_innermost && !is_builtin(frame, "") ? ROLE_SHARED : ROLE_MACHINERY;
        is_innermost = false;
    }
}

/* A fault in the engine's C++ has a place of its own. `process.abort()`, an uncaught exception or a
 * hang end in the same few functions, whatever the bug. */
bool hides_hosted_function(const Frames *frames, const ModuleReports *modules, Kind kind)
{
    bool is_for_caller = kind == KIND_ABORT || kind == KIND_TRAP ||
                         kind == KIND_ILLEGAL_INSTRUCTION || kind == KIND_KILLED ||
                         kind == KIND_SNAPSHOT;
    bool is_hidden = false, has_engine = false;
    VEC_EACH (frame, frames) {
        is_hidden |= frame->role != ROLE_HANDLER && is_nameless_function(frame);
        if (!is_kept(frame))
            continue;
        if (!is_in_engine(frame, modules))
            return false;
        has_engine = true;
        is_for_caller &= is_node_module(module_of(modules, frame)->name);
        if (is_hidden || (!is_for_caller && !is_builtin(frame, "")))
            break;
    }
    return is_hidden && has_engine;
}
