#include "binding/model_loader.h"
#include "binding/model_objects.h"
#include "binding/session.h"

#include "fingerprint/fingerprint.h"
#include "fingerprint/packages.h"
#include "fingerprint/site.h"
#include "model/stacks.h"

typedef VEC(Frames) Stacks;
typedef VEC(Wait) Waits;

static void free_stacks(Stacks *stacks)
{
    VEC_EACH (frames, stacks)
        VEC_FREE(frames);
    VEC_FREE(stacks);
}

/* `owner` gets its strings and its module. */
static bool copy_frame(PyObject *object, const Noise *noise, Report *owner, Frame *frame)
{
    PyObject *function, *file, *name, *path, *folder, *code_hash;
    const char *hex, *trust;
    int in_handler, never_returns, is_generated;
    Arena *arena = &owner->arena;
    ModuleReport module = {0};
    if (!PyArg_Parse(object, "(OOOOzKIzppOpO)", &function, &file, &name, &path, &hex,
                     &frame->offset, &frame->repeat, &trust, &in_handler, &never_returns, &folder,
                     &is_generated, &code_hash) ||
        !copy_string(code_hash, arena, &frame->code_hash) ||
        !copy_string(folder, arena, &frame->folder) ||
        !copy_string(function, arena, &frame->function) ||
        !copy_string(file, arena, &frame->file) || !copy_string(name, arena, &module.name) ||
        !copy_string(path, arena, &module.known_path))
        return false;
    BuildId id;
    char lower[BUILD_ID_HEX_SIZE];
    if (hex && build_id_parse(hex, &id))
        module.known_build_id = arena_strdup(arena, build_id_hex(&id, lower));
    if (same_text(module.name, PYTHON_MODULE)) {
        frame->language = LANGUAGE_PYTHON;
        frame->line = (uint32_t)frame->offset;
    } else if (is_generated) {
        frame->language = LANGUAGE_GENERATED;
    } else if (module.name) {
        frame->module = add_unlisted_module(owner, module);
    }
    frame->never_returns = never_returns;
    int known_trust = trust ? word_index(&Trust_type, trust) : -1;
    frame->trust = known_trust < 0 ? TRUST_CFI : (Trust)known_trust;
    frame->role = in_handler ? ROLE_HANDLER : role_of(frame, &module, noise);
    return true;
}

static bool copy_stacks(PyObject *lists, const Noise *noise, Report *owner, Stacks *stacks)
{
    for (Py_ssize_t i = 0; i < PyList_Size(lists); i++) {
        if (!VEC_PUSH(stacks, (Frames){0}))
            return PyErr_NoMemory();
        PyObject *list = PyList_GetItem(lists, i);
        Frames *stack = VEC_LAST(stacks);
        for (Py_ssize_t j = 0; j < PyList_Size(list); j++) {
            Frame frame = {.is_host = j && is_guest(VEC_LAST(stack))};
            if (!copy_frame(PyList_GetItem(list, j), noise, owner, &frame))
                return false;
            if (!VEC_PUSH(stack, frame))
                return PyErr_NoMemory();
        }
    }
    return !PyErr_Occurred();
}

/* A word that only a later version knows counts as none. */
static bool copy_waits(PyObject *list, Waits *waits)
{
    for (Py_ssize_t i = 0; list && i < PyList_Size(list); i++) {
        const char *kind, *state;
        int timed;
        if (!PyArg_Parse(PyList_GetItem(list, i), "(zzp)", &kind, &state, &timed))
            return false;
        int known_kind = kind ? word_index(&WaitKind_type, kind) : -1;
        int known_state = state ? word_index(&OwnerState_type, state) : -1;
        Wait wait = {.kind = known_kind < 0 ? WAIT_NONE : (WaitKind)known_kind,
                     .owner_state = known_state < 0 ? OWNER_PRESENT : (OwnerState)known_state,
                     .timed = timed};
        if (!VEC_PUSH(waits, wait))
            return PyErr_NoMemory();
    }
    return true;
}

/* The roles of all the stacks' frames, in one tuple. */
static PyObject *roles_object(const Stacks *stacks)
{
    AUTO_VEC Strings roles = {0};
    VEC_EACH (frames, stacks) {
        VEC_EACH (frame, frames) {
            if (!VEC_PUSH(&roles, Role_type.words[frame->role]))
                return PyErr_NoMemory();
        }
    }
    return strings_object(&roles, text_object);
}

static PyObject *fingerprint(PyObject *module, PyObject *arguments)
{
    PyObject *lists, *message, *program, *given_noise, *given_waits = NULL;
    AUTO_VEC Waits waits = {0};
    const char *kind;
    int as_version_2 = false;
    CLEANUP(report_free) Report owner = {0};
    CLEANUP(noise_free) Noise noise = {0};
    CLEANUP(free_stacks) Stacks stacks = {0};
    Evidence evidence = {.modules = &owner.modules, .noise = &noise};
    if (!PyArg_ParseTuple(arguments, "O!sOOO|pO!", &PyList_Type, &lists, &kind, &message, &program,
                          &given_noise, &as_version_2, &PyList_Type, &given_waits) ||
        !copy_waits(given_waits, &waits) ||
        !copy_string(message, &owner.arena, &evidence.message) ||
        !copy_string(program, &owner.arena, &evidence.program) ||
        !copy_noise(given_noise, &owner.arena, &noise) ||
        !copy_stacks(lists, &noise, &owner, &stacks))
        return NULL;
    int known_kind = word_index(&Kind_type, kind);
    if (known_kind < 0 || !stacks.count)
        return PyErr_Format(PyExc_ValueError,
                            "a fingerprint needs a stack and a known kind, not %s", kind);
    evidence.kind = (Kind)known_kind;
    evidence.rules = as_version_2 ? RULES_OF_VERSION_2 : RULES_CURRENT;
    evidence.waits = waits.items;
    evidence.wait_count = waits.count;
    evidence.stacks = stacks.items;
    evidence.stack_count = stacks.count;
    AUTO_DECREF PyObject *object = fingerprint_compute(&evidence, &owner.arena, &owner.fingerprint)
                                       ? model_object(&owner, &Fingerprint_type, &owner.fingerprint)
                                       : PyErr_NoMemory();
    return object ? Py_BuildValue("ON", object, roles_object(&stacks)) : NULL;
}

static PyObject *site(PyObject *module, PyObject *object)
{
    CLEANUP(report_free) Report report = {0};
    if (!load_report(object, &report))
        return NULL;
    return site_compute(&report, NULL)
               ? model_object(&report, &CrashSite_type, report.fingerprint.site)
               : PyErr_NoMemory();
}

static PyObject *package_of(PyObject *module, PyObject *file)
{
    const char *path = PyBytes_AsString(file);
    return path ? PyBytes_FromStringAndSize(path, (Py_ssize_t)package_length(path)) : NULL;
}

PyMethodDef fingerprint_functions[] = {
    {"package_of", package_of, METH_O, NULL},
    {"site", site, METH_O, NULL},
    {"fingerprint", fingerprint, METH_VARARGS, NULL},
    {0},
};
