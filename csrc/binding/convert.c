#include "binding/binding.h"

PyObject *raise_error(const Error *error)
{
    if (PyErr_Occurred())
        return NULL;
    AUTO_DECREF PyObject *errors = PyImport_ImportModule("gdbext.errors");
    const char *name = error->code == ERROR_NOT_A_DUMP ? "NotADump" : "Error";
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

bool append_new(PyObject *list, PyObject *item)
{
    bool appended = item && PyList_Append(list, item) == 0;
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
