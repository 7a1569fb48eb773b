#include "binding/session.h"

#include "find/failures.h"
#include "symbolize/filter.h"

static bool copy_space(PyObject *executable, const char *hex, Arena *arena, AddressSpace *space)
{
    if (hex && !build_id_parse(hex, &space->build_id))
        return PyErr_Format(PyExc_ValueError, "a build ID is an even number of hex digits");
    return copy_string(executable, arena, &space->executable);
}

static void note_to_python(void *callback, const char *text)
{
    PyGILState_STATE state = PyGILState_Ensure();
    if (!PyErr_Occurred())
        Py_XDECREF(PyObject_CallFunction(callback, "N", text_object(text)));
    PyGILState_Release(state);
}

static PyObject *symbolize(PyObject *module, PyObject *arguments)
{
    OpenSession *open;
    int input, output, lists_addresses;
    PyObject *folder, *executable, *note;
    const char *hex;
    CLEANUP(arena_free) Arena arena = {0};
    AddressSpace space = {0};
    if (!PyArg_ParseTuple(arguments, "O&iiOOzpO", session_argument, &open, &input, &output, &folder,
                          &executable, &hex, &lists_addresses, &note) ||
        !copy_space(executable, hex, &arena, &space))
        return NULL;
    space.is_expected = hex || (lists_addresses && space.executable);
    Progress progress = progress_for(Py_None);
    CLEANUP(placer_free)
    Placer placer = {&open->session, &progress, .note = note_to_python, .context = note};
    if (!copy_string(folder, &arena, &placer.folder))
        return NULL;
    Error error = {0};
    bool complete;
    PyThreadState *state = PyEval_SaveThread();
    bool done = filter_log(&placer, &space, input, output, &complete, &error);
    PyEval_RestoreThread(state);
    if (!done && error.code == ERROR_CANCELLED && !PyErr_Occurred()) /* by the reader */
        PyErr_SetNone(PyExc_BrokenPipeError);
    return done && !PyErr_Occurred() ? PyBool_FromLong(complete) : raise_error(&error);
}

static PyObject *location_object(const Location *location)
{
    AUTO_DECREF PyObject *frames = PyList_New(0);
    for (uint32_t i = 0; i < location->count; i++) {
        const SourceFrame *frame = &location->frames[i];
        if (!append_new(frames, Py_BuildValue("(NNI)", text_object(frame->function),
                                              path_object(frame->file), frame->line)))
            return NULL;
    }
    return TAKE(frames);
}

static PyObject *locate(PyObject *module, PyObject *arguments)
{
    OpenSession *open;
    PyObject *executable, *addresses, *callback;
    const char *hex;
    CLEANUP(arena_free) Arena arena = {0};
    AddressSpace space = {0};
    if (!PyArg_ParseTuple(arguments, "O&OzO!O", session_argument, &open, &executable, &hex,
                          &PyList_Type, &addresses, &callback) ||
        !copy_space(executable, hex, &arena, &space))
        return NULL;
    if (!hex && !space.executable)
        return PyErr_Format(PyExc_ValueError, "give a file or a build ID");
    AUTO_VEC VEC(Lookup) lookups = {0};
    for (Py_ssize_t i = 0; i < PyList_Size(addresses); i++) {
        uint64_t address = PyLong_AsUnsignedLongLong(PyList_GetItem(addresses, i));
        if (PyErr_Occurred())
            return NULL;
        if (!VEC_PUSH(&lookups, (Lookup){.offset = address}))
            return PyErr_NoMemory();
    }
    Progress progress = progress_for(callback);
    Error error = {0};
    PyThreadState *state = PyEval_SaveThread();
    bool done =
        locate_addresses(&open->session, &space, lookups.items, lookups.count, &progress, &error);
    PyEval_RestoreThread(state);
    const Binary *binary = done && lookups.count ? lookups.items[0].binary : NULL;
    if (binary && binary_failure(binary, false).place) /* a list cannot carry a warning */
        done = fail_for(binary, binary_failure(binary, false), &error);
    if (!done || PyErr_Occurred())
        return raise_error(&error);
    AUTO_DECREF PyObject *list = PyList_New(0);
    VEC_EACH (lookup, &lookups) {
        if (!append_new(list, location_object(lookup->location)))
            return NULL;
    }
    return TAKE(list);
}

PyMethodDef symbolize_functions[] = {
    {"symbolize", symbolize, METH_VARARGS, NULL},
    {"locate", locate, METH_VARARGS, NULL},
    {0},
};
