#include "binding/binding.h"

#include <inttypes.h>

PyObject *raise_error(const Error *error)
{
    if (PyErr_Occurred())
        return NULL;
    if (error->code == ERROR_UNREAD)
        return PyErr_Format(PyExc_BrokenPipeError, "%s", error->message);
    AUTO_DECREF PyObject *errors = PyImport_ImportModule("gdbext.errors");
    bool is_machines =
        error->code == ERROR_SYSTEM || error->code == ERROR_MEMORY || error->code == ERROR_CHANGED;
    const char *name = is_machines                       ? "MachineError"
                       : error->code == ERROR_NOT_A_DUMP ? "NotADump"
                       : error->code == ERROR_USAGE      ? "UsageError"
                                                         : "Error";
    AUTO_DECREF PyObject *type = errors ? PyObject_GetAttrString(errors, name) : NULL;
    AUTO_DECREF PyObject *message = type ? text_object(error->message) : NULL;
    if (message)
        PyErr_SetObject(type, message);
    return NULL;
}

PyObject *path_object(const char *path)
{
    return path ? PyUnicode_DecodeFSDefault(path) : Py_BuildValue("");
}

PyObject *text_object(const char *text)
{
    return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace")
                : Py_BuildValue("");
}

PyObject *name_object(const char *name)
{
    return PyUnicode_DecodeUTF8(name, (Py_ssize_t)strlen(name), "surrogateescape");
}

PyObject *address_object(uint64_t address)
{
    char text[24];
    return PyUnicode_FromStringAndSize(text, snprintf(text, sizeof text, "0x%" PRIx64, address));
}

PyObject *strings_object(const Strings *strings, PyObject *(*convert)(const char *))
{
    AUTO_DECREF PyObject *list = PyList_New(0);
    VEC_EACH (string, strings) {
        if (!list || !append_new(list, convert(*string)))
            return NULL;
    }
    return list ? PyList_AsTuple(list) : NULL;
}

PyObject *utf8_of(PyObject *string)
{
    PyObject *bytes = PyUnicode_AsEncodedString(string, "utf-8", "surrogateescape");
    if (bytes || !PyErr_ExceptionMatches(PyExc_UnicodeEncodeError))
        return bytes;
    PyErr_Clear(); /* half a surrogate pair, which JSON can hold */
    return PyUnicode_AsEncodedString(string, "utf-8", "backslashreplace");
}

bool copy_string(PyObject *object, Arena *arena, const char **copy)
{
    AUTO_DECREF PyObject *encoded = NULL;
    *copy = NULL;
    if (object == Py_None)
        return true;
    if (!object || !PyUnicode_FSConverter(object, (void *)&encoded))
        return false;
    *copy = arena_strdup(arena, PyBytes_AsString(encoded));
    return *copy || PyErr_NoMemory();
}

bool copy_strings(PyObject *sequence, Arena *arena, Strings *copies)
{
    AUTO_DECREF PyObject *items = PySequence_Tuple(sequence);
    for (Py_ssize_t i = 0; items && i < PyTuple_Size(items); i++) {
        const char *copy;
        if (!copy_string(PyTuple_GetItem(items, i), arena, &copy))
            return false;
        if (copy && !VEC_PUSH(copies, copy))
            return PyErr_NoMemory();
    }
    return items != NULL;
}

bool append_new(PyObject *list, PyObject *item)
{
    bool appended = list && item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return appended;
}

static bool update_from_python(void *callback, const char *activity, uint64_t done, uint64_t total)
{
    PyGILState_STATE state = PyGILState_Ensure();
    bool go_on = !PyErr_Occurred() && PyErr_CheckSignals() == 0;
    if (go_on && callback != Py_None) {
        AUTO_DECREF PyObject *result =
            PyObject_CallFunction(callback, "NKK", text_object(activity), (unsigned long long)done,
                                  (unsigned long long)total);
        go_on = result != NULL;
    }
    PyGILState_Release(state);
    return go_on;
}

Progress progress_for(PyObject *callback)
{
    return (Progress){.update = update_from_python, .context = callback};
}
