#include "fingerprint/python_roles.h"

#include <ctype.h>

#include "languages/cpython/locate.h"

/* These rules decide fingerprints: changing one needs a new FINGERPRINT_VERSION. */

/* Under lib/python3.12/, lib64/python3.13t/ or lib/python312.zip/, but not in a folder for
 * packages there. */
static bool in_python_library(const char *path)
{
    if (!path || strstr(path, "-packages/"))
        return false;
    for (const char *at = path; (at = strstr(at, "/lib")); at++) {
        const char *rest = at + strlen("/lib") + strspn(at + strlen("/lib"), "6432");
        if (!starts_with(rest, "/python3"))
            continue;
        rest += strlen("/python3");
        size_t version = strspn(rest, ".0123456789t");
        if (version && (rest[version] == '/' || starts_with(rest + version, "zip/")))
            return true;
    }
    return false;
}

void append_python_name(Text *text, const char *function)
{
    for (const char *at = function; at && *at; at++)
        text_append(text, *at == '<' ? "{" : *at == '>' ? "}" : at, 1);
}

Role role_of_python_file(const char *file)
{
    file = file ?: "";
    if (starts_with(file, "<frozen ") || in_python_library(file))
        return ROLE_MACHINERY;
    bool from_distribution = starts_with(file, "/usr/lib/") || starts_with(file, "/usr/lib64/");
    return from_distribution && strstr(file, "-packages/") ? ROLE_SHARED : ROLE_USER;
}

bool in_python_installation(const char *name, const char *path)
{
    return is_python_module(name) || in_python_library(path);
}

static bool is_cpython_source(const char *file)
{
    static const char *const folders[] = {"Objects/", "Python/", "Modules/", "Include/", "Parser/"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        const char *at = strstr(file, folders[i]);
        if (at && (at == file || at[-1] == '/') && (ends_with(at, ".c") || ends_with(at, ".h")))
            return true;
    }
    return false;
}

/* In a stripped program, only the Python frames that it runs show the eval loop. */
static bool runs_bytecode(const Frame *frame)
{
    return frame->function ? is_eval_loop(frame->function) : frame->is_host;
}

typedef enum { PROGRAMS, INTERPRETERS, EITHERS } Claim;

/* Whose frame it is, in a module that CPython is linked into. */
static Claim claim_on(const Frame *frame)
{
    const char *name = frame->function ?: "";
    if (frame->file)
        return is_cpython_source(frame->file) ? INTERPRETERS : PROGRAMS;
    if (strpbrk(name, "(:") || starts_with(name, "PyInit_") || same_text(name, "main"))
        return PROGRAMS;
    name += *name == '_';
    return starts_with(name, "Py") && (isupper((unsigned char)name[2]) || name[2] == '_')
               ? INTERPRETERS
               : EITHERS;
}

static void give_role(Frame *frame, Role role)
{
    if (frame->role != ROLE_HANDLER && !frame->signal_frame)
        frame->role = role;
}

/* CPython's static functions can have any name. If the program has debug information, what lacks it
 * is CPython's. If not, neighbours decide: in `PyObject_Call > a > _PyEval_EvalFrame`, `a` is the
 * interpreter's. What the interpreter called last may be anyone's, so it is only marked shared, and
 * its Python caller counts too. `host` is a frame of the program that CPython is linked into. */
static void mark_embedded(Frames *frames, const ModuleReports *modules, const Frame *host)
{
    bool program_has_lines = false;
    VEC_EACH (frame, frames) {
        program_has_lines |=
            in_same_module(modules, frame, host) && frame->file && claim_on(frame) == PROGRAMS;
    }
    Frame *run = frames->items;
    bool calls_interpreter = false;
    VEC_EACH (frame, frames) {
        if (is_guest(frame))
            continue;
        Claim claim = in_same_module(modules, frame, host) ? claim_on(frame) : PROGRAMS;
        if (runs_bytecode(frame))
            claim = INTERPRETERS;
        if (claim == EITHERS && frame->role != ROLE_MACHINERY && program_has_lines)
            give_role(frame, ROLE_INTERPRETER);
        if (claim == EITHERS)
            continue;
        for (; claim == INTERPRETERS && run <= frame; run++) {
            bool is_sure = run == frame || calls_interpreter || program_has_lines;
            if (!is_guest(run) && (run == frame || run->role != ROLE_MACHINERY))
                give_role(run, is_sure ? ROLE_INTERPRETER : ROLE_SHARED);
        }
        run = frame + 1;
        calls_interpreter = claim == INTERPRETERS || frame->role == ROLE_INTERPRETER;
    }
}

void mark_interpreter(Frames *frames, const ModuleReports *modules)
{
    const Frame *embedded = NULL;
    bool runs_python = false;
    VEC_EACH (frame, frames) {
        if (is_python_module(module_of(modules, frame)->name))
            runs_python = true;
        else if (!is_guest(frame) && runs_bytecode(frame))
            embedded = frame->module ? frame : NULL;
    }
    if (!runs_python && !embedded)
        return;
    VEC_EACH (frame, frames) {
        const ModuleReport *module = module_of(modules, frame);
        /* libffi is the other half of ctypes and cffi. */
        if (module->name &&
            (in_python_installation(module->name, module->known_path) ||
             starts_with(module->name, "libffi") || starts_with(module->name, "_cffi_backend.")))
            give_role(frame, ROLE_INTERPRETER);
    }
    if (embedded)
        mark_embedded(frames, modules, embedded);
}

bool is_in_event_loop(const Frames *frames)
{
    bool is_in_loop = false;
    VEC_EACH (frame, frames) {
        if (frame->language != LANGUAGE_PYTHON)
            continue;
        if (frame->role != ROLE_MACHINERY)
            break;
        is_in_loop |= in_word_list("base_events.py runners.py", base_name(frame->file ?: ""));
    }
    return is_in_loop;
}

/* A file is hashed by its base name, which for a package would always be the same. */
static const char *hashed_file(const char *file, Arena *arena)
{
    const char *name = base_name(file), *package = name - (name > file);
    if (!same_text(name, "__init__.py") && !same_text(name, "__main__.py"))
        return name;
    while (package > file && package[-1] != '/')
        package--;
    return arena_printf(arena, "%.*s.%s", (int)strcspn(package, "/"), package, name);
}

void put_in_hashed_form(Frame *frame, Arena *arena)
{
    AUTO_FREE Text name = {0};
    append_python_name(&name, frame->function);
    frame->function = arena_strdup(arena, text_string(&name)) ?: "";
    frame->file = hashed_file(frame->file ?: "", arena) ?: "";
}
