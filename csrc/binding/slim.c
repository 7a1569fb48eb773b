#include "binding/session.h"

#include "slim/slim.h"

/* Raises unless the file holds a process's registers and memory. */
static Dump *open_process_dump(PyObject *encoded_path, Progress *progress)
{
    CLEANUP(close_dump_at) Dump *dump = open_source(encoded_path, progress);
    if (!dump || (!dump->log && !dump->is_saved_report))
        return TAKE(dump);
    Error error;
    error_set(&error, ERROR_NOT_A_DUMP,
              "is a log or a saved report, which holds no memory; name a core or a "
              "minidump");
    raise_about(PyBytes_AsString(encoded_path), &error);
    return NULL;
}

static PyObject *whole_object(const Dump *dump)
{
    return PyBool_FromLong(!pages_fault(dump->pages) &&
                           pages_size(dump->pages) >= dump->expected_size);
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
    CLEANUP(close_dump_at) Dump *dump = open_process_dump(path, &progress);
    if (!dump)
        return NULL;
    Error error = {0};
    PyThreadState *state = PyEval_SaveThread();
    bool written = slim_dump(dump, &open->session, with_environment, fd, &progress, &error);
    PyEval_RestoreThread(state);
    return written && !PyErr_Occurred() ? whole_object(dump)
                                        : raise_about(PyBytes_AsString(path), &error);
}

static Dump *open_argument(PyObject *argument, Progress *progress)
{
    AUTO_DECREF PyObject *path = NULL;
    return PyUnicode_FSConverter(argument, (void *)&path) ? open_process_dump(path, progress)
                                                          : NULL;
}

static PyObject *is_whole_dump(PyObject *module, PyObject *path)
{
    Progress progress = progress_for(Py_None);
    CLEANUP(close_dump_at) Dump *dump = open_argument(path, &progress);
    return dump ? whole_object(dump) : NULL;
}

static PyObject *is_slim(PyObject *module, PyObject *path)
{
    Progress progress = progress_for(Py_None);
    CLEANUP(close_dump_at) Dump *dump = open_argument(path, &progress);
    return dump ? PyBool_FromLong(dump->slim_note.size != 0) : NULL;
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
    {"is_slim", is_slim, METH_O, NULL},
    {"stand_ins", stand_ins, METH_O, NULL},
    {0},
};
