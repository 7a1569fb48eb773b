#include "fingerprint/python_roles.h"

#include <ctype.h>

#include "languages/cpython/locate.h"

/* These rules decide fingerprints: changing one needs a new FINGERPRINT_VERSION. */

Frame frame_for_python(const char *function, const char *file, uint32_t line)
{
    return (Frame){.offset = line,
                   .module = PYTHON_MODULE,
                   .source = {function, file, line},
                   .repeat = 1,
                   .trust = TRUST_CFI};
}

bool stands_for_python(const Frame *frame)
{
    return frame->module && starts_with(frame->module, PYTHON_MODULE);
}

/* Under lib/python3.12/, lib64/python3.13t/ or lib/python312.zip/, but not in a folder for
 * packages there. */
static bool in_standard_library(const char *path)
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

/* Plain names would take `<module>` and `<locals>` for template arguments. */
static void append_with_braces(Text *text, const char *name)
{
    for (; name && *name; name++)
        text_append(text, *name == '<' ? "{" : *name == '>' ? "}" : name, 1);
}

Role python_role(const Frame *frame, const Noise *noise)
{
    const char *file = frame->source.file ?: "";
    if (starts_with(file, "<frozen ") || in_standard_library(file))
        return ROLE_MACHINERY;
    AUTO_FREE Text name = {0};
    append_with_braces(&name, frame->source.function);
    Frame renamed = *frame;
    renamed.source.function = name.bytes;
    Role role = role_of(&renamed, noise);
    bool from_distribution = starts_with(file, "/usr/lib/") || starts_with(file, "/usr/lib64/");
    return role == ROLE_USER && from_distribution && strstr(file, "-packages/") ? ROLE_SHARED
                                                                                : role;
}

bool in_python_installation(const Frame *frame)
{
    return frame->role == ROLE_INTERPRETER || is_python_module(frame->module) ||
           in_standard_library(frame->module_path);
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

/* In a stripped program, the Python frame before it is all that shows the eval loop. */
static bool runs_bytecode(const Frames *frames, const Frame *frame)
{
    return frame->source.function ? is_eval_loop(frame->source.function)
                                  : frame > frames->items && stands_for_python(frame - 1);
}

typedef enum { PROGRAMS, INTERPRETERS, EITHERS } Claim;

/* Whose frame it is, in a module that CPython is linked into. */
static Claim claim_on(const Frame *frame)
{
    const char *name = frame->source.function ?: "";
    if (frame->source.file)
        return is_cpython_source(frame->source.file) ? INTERPRETERS : PROGRAMS;
    if (strpbrk(name, "(:") || starts_with(name, "PyInit_") || same_text(name, "main"))
        return PROGRAMS;
    name += *name == '_';
    return starts_with(name, "Py") && (isupper((unsigned char)name[2]) || name[2] == '_')
               ? INTERPRETERS
               : EITHERS;
}

static void give_role(Frame *frame, Role role)
{
    if (frame->role != ROLE_HANDLER && !frame->is_trampoline)
        frame->role = role;
}

/* CPython's static functions have any names. If the program has debug information, what lacks it
 * is CPython's. If not, they are told by their neighbours; and what the interpreter called last may
 * be anyone's, so its Python caller counts too. */
static void mark_embedded(Frames *frames, const char *module)
{
    bool program_has_lines = false;
    VEC_EACH (frame, frames) {
        program_has_lines |=
            same_text(frame->module, module) && frame->source.file && claim_on(frame) == PROGRAMS;
    }
    Frame *run = frames->items;
    bool calls_interpreter = false;
    VEC_EACH (frame, frames) {
        Claim claim = same_text(frame->module, module) ? claim_on(frame) : PROGRAMS;
        if (runs_bytecode(frames, frame))
            claim = INTERPRETERS;
        if (claim == EITHERS && frame->role != ROLE_MACHINERY && program_has_lines)
            give_role(frame, ROLE_INTERPRETER);
        if (claim == EITHERS || stands_for_python(frame))
            continue;
        for (; claim == INTERPRETERS && run <= frame; run++) {
            bool is_sure = run == frame || calls_interpreter || program_has_lines;
            if (!stands_for_python(run) && (run == frame || run->role != ROLE_MACHINERY))
                give_role(run, is_sure ? ROLE_INTERPRETER : ROLE_SHARED);
        }
        run = frame + 1;
        calls_interpreter = claim == INTERPRETERS || frame->role == ROLE_INTERPRETER;
    }
}

void mark_interpreter(Frames *frames)
{
    const char *embedding = NULL;
    bool runs_python = false;
    VEC_EACH (frame, frames) {
        if (is_python_module(frame->module))
            runs_python = true;
        else if (runs_bytecode(frames, frame))
            embedding = frame->module;
    }
    if (!runs_python && !embedding)
        return;
    VEC_EACH (frame, frames) {
        /* libffi is the other half of ctypes and cffi. */
        if (in_python_installation(frame) ||
            (frame->module && (starts_with(frame->module, "libffi") ||
                               starts_with(frame->module, "_cffi_backend."))))
            give_role(frame, ROLE_INTERPRETER);
    }
    if (embedding)
        mark_embedded(frames, embedding);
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

static const Frame *hashed_form(const Frame *frame, const Noise *noise, Arena *arena)
{
    AUTO_FREE Text name = {0};
    append_with_braces(&name, frame->source.function);
    Frame form = {.source = {arena_strdup(arena, text_string(&name)),
                             hashed_file(frame->source.file ?: "", arena)},
                  .role = python_role(frame, noise)};
    form.module = arena_printf(arena, PYTHON_MODULE "%s", form.source.file ?: "");
    return form.module && form.source.function && form.source.file
               ? arena_copy(arena, &form, sizeof form)
               : NULL;
}

static uint64_t hash_string(uint64_t seed, const char *text)
{
    return text ? hash_bytes(seed, text, strlen(text)) : seed;
}

bool prepare_python_frames(Frames *frames, const Noise *noise, Arena *arena)
{
    CLEANUP(map_free) Map forms = {0};
    mark_interpreter(frames);
    VEC_EACH (frame, frames) {
        if (!stands_for_python(frame))
            continue;
        uint64_t key = hash_string(hash_string(0, frame->source.function), frame->source.file);
        const Frame *form = map_get(&forms, key) ?: hashed_form(frame, noise, arena);
        if (!form || !map_put(&forms, key, form))
            return false;
        frame->module = form->module;
        frame->source = form->source;
        frame->role = form->role;
    }
    return true;
}
