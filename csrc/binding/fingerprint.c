#include "binding/session.h"

typedef VEC(Frames) Stacks;

static void free_stacks(Stacks *stacks)
{
    VEC_EACH (frames, stacks)
        VEC_FREE(frames);
    VEC_FREE(stacks);
}

static bool copy_frame(PyObject *object, const Noise *noise, Arena *arena, Frame *frame)
{
    PyObject *function, *file, *module, *path;
    const char *hex;
    int scanned, tail_call, in_handler;
    *frame = (Frame){0};
    if (!PyArg_Parse(object, "(OOOOzKIppp)", &function, &file, &module, &path, &hex, &frame->offset,
                     &frame->repeat, &scanned, &tail_call, &in_handler) ||
        !copy_string(function, arena, &frame->source.function) ||
        !copy_string(file, arena, &frame->source.file) ||
        !copy_string(module, arena, &frame->module) ||
        !copy_string(path, arena, &frame->module_path))
        return false;
    BuildId id;
    if (hex && build_id_parse(hex, &id))
        frame->build_id = arena_copy(arena, &id, sizeof id);
    frame->trust = scanned ? TRUST_SCAN : tail_call ? TRUST_TAIL_CALL : TRUST_CFI;
    frame->role = in_handler ? ROLE_HANDLER : role_of(frame, noise);
    return true;
}

static bool copy_stacks(PyObject *lists, const Noise *noise, Arena *arena, Stacks *stacks)
{
    for (Py_ssize_t i = 0; i < PyList_Size(lists); i++) {
        if (!VEC_PUSH(stacks, (Frames){0}))
            return PyErr_NoMemory();
        PyObject *list = PyList_GetItem(lists, i);
        for (Py_ssize_t j = 0; j < PyList_Size(list); j++) {
            Frame frame;
            if (!copy_frame(PyList_GetItem(list, j), noise, arena, &frame))
                return false;
            if (!VEC_PUSH(VEC_LAST(stacks), frame))
                return PyErr_NoMemory();
        }
    }
    return !PyErr_Occurred();
}

/* The roles of all the stacks' frames, in one tuple. */
static PyObject *roles_object(const Stacks *stacks)
{
    AUTO_VEC Strings roles = {0};
    VEC_EACH (frames, stacks) {
        VEC_EACH (frame, frames) {
            if (!VEC_PUSH(&roles, role_name(frame->role)))
                return PyErr_NoMemory();
        }
    }
    return strings_object(&roles, text_object);
}

static PyObject *fingerprint(PyObject *module, PyObject *arguments)
{
    PyObject *lists, *message, *program, *noise_object;
    const char *kind;
    CLEANUP(arena_free) Arena arena = {0};
    CLEANUP(noise_free) Noise noise = {0};
    CLEANUP(free_stacks) Stacks stacks = {0};
    Evidence evidence = {.noise = &noise};
    if (!PyArg_ParseTuple(arguments, "O!sOOO", &PyList_Type, &lists, &kind, &message, &program,
                          &noise_object) ||
        !copy_string(message, &arena, &evidence.message) ||
        !copy_string(program, &arena, &evidence.program) ||
        !copy_noise(noise_object, &arena, &noise) || !copy_stacks(lists, &noise, &arena, &stacks))
        return NULL;
    if (!kind_parse(kind, &evidence.kind) || !stacks.count)
        return PyErr_Format(PyExc_ValueError,
                            "a fingerprint needs a stack and a known kind, not %s", kind);
    evidence.stacks = stacks.items;
    evidence.stack_count = stacks.count;
    Fingerprint result;
    AUTO_DECREF PyObject *object = fingerprint_compute(&evidence, &arena, &result)
                                       ? fingerprint_object(&result)
                                       : PyErr_NoMemory();
    VEC_FREE(&result.inputs);
    return object ? Py_BuildValue("ON", object, roles_object(&stacks)) : NULL;
}

PyMethodDef fingerprint_functions[] = {
    {"fingerprint", fingerprint, METH_VARARGS, NULL},
    {0},
};
