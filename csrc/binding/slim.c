#include "binding/report.h"

#include "cli/slim.h"
#include "slim/slim.h"

static Dump *open_encoded(PyObject *path, Progress *progress)
{
    const char *bytes = PyBytes_AsString(path);
    Error error = {0};
    PyThreadState *state = PyEval_SaveThread();
    Dump *dump = open_process_dump(bytes, progress, &error);
    PyEval_RestoreThread(state);
    if (!dump)
        raise_error(&error);
    return dump;
}

static PyObject *slim(PyObject *module, PyObject *arguments)
{
    OpenSession *open;
    AUTO_DECREF PyObject *path = NULL;
    PyObject *callback;
    int fd, with_environment;
    if (!PyArg_ParseTuple(arguments, "O&O&ipO", session_argument, &open, PyUnicode_FSConverter,
                          &path, &fd, &with_environment, &callback))
        return NULL;
    Progress progress = progress_for(callback);
    CLEANUP(close_dump_at) Dump *dump = open_encoded(path, &progress);
    if (!dump)
        return NULL;
    Error error = {0};
    PyThreadState *state = PyEval_SaveThread();
    bool written = slim_dump(dump, &open->session, with_environment, fd, &progress, &error);
    PyEval_RestoreThread(state);
    return written && !PyErr_Occurred() ? PyBool_FromLong(is_whole_file(dump))
                                        : raise_about(PyBytes_AsString(path), &error);
}

static Dump *open_argument(PyObject *argument, Progress *progress)
{
    AUTO_DECREF PyObject *path = NULL;
    return PyUnicode_FSConverter(argument, (void *)&path) ? open_encoded(path, progress) : NULL;
}

static PyObject *is_whole_dump(PyObject *module, PyObject *path)
{
    Progress progress = progress_for(Py_None);
    CLEANUP(close_dump_at) Dump *dump = open_argument(path, &progress);
    return dump ? PyBool_FromLong(is_whole_file(dump)) : NULL;
}

static PyObject *stand_ins(PyObject *module, PyObject *path)
{
    Progress progress = progress_for(Py_None);
    CLEANUP(close_dump_at) Dump *dump = open_argument(path, &progress);
    AUTO_DECREF PyObject *list = dump ? PyList_New(0) : NULL;
    if (!list)
        return NULL;
    VEC_EACH (each, &dump->modules) {
        PyObject *image = PyBytes_FromStringAndSize((const char *)each->stand_in.bytes,
                                                    (Py_ssize_t)each->stand_in.size);
        if (!append_new(list, Py_BuildValue("(NN)", image, path_object(each->found_path))))
            return NULL;
    }
    return TAKE(list);
}

PyMethodDef slim_functions[] = {
    {"slim", slim, METH_VARARGS, NULL},
    {"is_whole_dump", is_whole_dump, METH_O, NULL},
    {"stand_ins", stand_ins, METH_O, NULL},
    {0},
};
