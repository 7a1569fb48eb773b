#include "binding/report.h"

#include "cli/slim.h"
#include "dump/log_excerpts.h"
#include "dump/open.h"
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

/* Like open_encoded, but a log with a crash will do too. */
static Dump *open_for_upload(PyObject *path, Progress *progress)
{
    const char *bytes = PyBytes_AsString(path);
    Error error = {0};
    PyThreadState *state = PyEval_SaveThread();
    CLEANUP(close_dump_at) Dump *dump = dump_open_bytes(bytes, progress, &error);
    if (dump)
        dump->keeps_input = true;
    bool is_known = dump && dump_recognise(dump, &error);
    PyEval_RestoreThread(state);
    if (is_known && (dump->is_saved_report || (dump->log && !dump->log->signal)))
        is_known = FAIL(
            &error, ERROR_NOT_A_DUMP,
            "is a saved report, or a log without a crash; name a core, a minidump or a crash log");
    if (!is_known)
        raise_about(bytes, &error);
    return is_known ? TAKE(dump) : NULL;
}

static bool append_excerpt(void *list, const char *bytes, size_t size)
{
    return append_new(list, PyBytes_FromStringAndSize(bytes, (Py_ssize_t)size));
}

static PyObject *excerpts_object(Dump *dump, PyObject *path)
{
    Error error = {0};
    AUTO_DECREF PyObject *list = PyList_New(0);
    if (list && !take_log_excerpts(dump, append_excerpt, list, &error))
        return raise_about(PyBytes_AsString(path), &error);
    return TAKE(list);
}

static PyObject *shrink(PyObject *arguments, Dump *(*open_path)(PyObject *, Progress *))
{
    OpenSession *open;
    AUTO_DECREF PyObject *path = NULL;
    PyObject *callback;
    int fd, with_environment;
    if (!PyArg_ParseTuple(arguments, "O&O&ipO", session_argument, &open, PyUnicode_FSConverter,
                          &path, &fd, &with_environment, &callback))
        return NULL;
    Progress progress = progress_for(callback);
    CLEANUP(close_dump_at) Dump *dump = open_path(path, &progress);
    if (!dump)
        return NULL;
    if (dump->log)
        return excerpts_object(dump, path);
    Error error = {0};
    PyThreadState *state = PyEval_SaveThread();
    bool written = slim_dump(dump, &open->session, with_environment, fd, &progress, &error);
    PyEval_RestoreThread(state);
    return written && !PyErr_Occurred() ? PyBool_FromLong(is_whole_file(dump))
                                        : raise_about(PyBytes_AsString(path), &error);
}

static PyObject *slim(PyObject *module, PyObject *arguments)
{
    return shrink(arguments, open_encoded);
}

static PyObject *slim_or_excerpts(PyObject *module, PyObject *arguments)
{
    return shrink(arguments, open_for_upload);
}

static Dump *open_argument(PyObject *argument, Progress *progress)
{
    AUTO_DECREF PyObject *path = NULL;
    return PyUnicode_FSConverter(argument, (void *)&path) ? open_encoded(path, progress) : NULL;
}

static PyObject *is_whole_dump(PyObject *module, PyObject *path)
{
    Progress progress = progress_for(Py_None);
    AUTO_DECREF PyObject *encoded = NULL;
    CLEANUP(close_dump_at)
    Dump *dump =
        PyUnicode_FSConverter(path, (void *)&encoded) ? open_for_upload(encoded, &progress) : NULL;
    return dump ? PyBool_FromLong(dump->log || is_whole_file(dump)) : NULL;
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
    {"slim_or_excerpts", slim_or_excerpts, METH_VARARGS, NULL},
    {"is_whole_dump", is_whole_dump, METH_O, NULL},
    {"stand_ins", stand_ins, METH_O, NULL},
    {0},
};
