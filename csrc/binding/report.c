#include "binding/python_objects.h"

enum { SAVED_REPORT_MAX = 1 << 30 };

PyObject *raise_about(const char *path, const Error *error)
{
    Error named;
    error_set(&named, error->code, "%.200s: %s", same_text(path, "-") ? "standard input" : path,
              error->message);
    return raise_error(&named);
}

Dump *open_source(PyObject *source, Progress *progress)
{
    if (PyTuple_Check(source))
        return open_live(source);
    AUTO_DECREF PyObject *encoded = NULL;
    if (!PyUnicode_FSConverter(source, (void *)&encoded))
        return NULL;
    const char *path = PyBytes_AsString(encoded);
    Error error = {0};
    PyThreadState *state = PyEval_SaveThread();
    Dump *dump = dump_open(path, progress, &error);
    PyEval_RestoreThread(state);
    if (!dump)
        raise_about(path, &error);
    return dump;
}

static PyObject *content_object(Dump *dump)
{
    AUTO_FREE Text content = {0};
    char piece[1 << 16];
    for (size_t got; content.size < SAVED_REPORT_MAX && !content.failed &&
                     (got = pages_read(dump->pages, content.size, piece, sizeof piece));)
        text_append(&content, piece, got);
    if (content.failed)
        return PyErr_NoMemory();
    return PyErr_Occurred() ? NULL
                            : PyBytes_FromStringAndSize(content.bytes, (Py_ssize_t)content.size);
}

static PyObject *report(PyObject *module, PyObject *arguments)
{
    OpenSession *open;
    PyObject *source, *callback;
    int with_environment, all_modules, full;
    if (!PyArg_ParseTuple(arguments, "O&OpppO", session_argument, &open, &source, &with_environment,
                          &all_modules, &full, &callback))
        return NULL;
    Progress progress = progress_for(callback);
    CLEANUP(close_dump_at) Dump *dump = open_source(source, &progress);
    if (!dump || dump->is_saved_report)
        return dump ? content_object(dump) : NULL;
    CLEANUP(report_free) Report result = {0};
    Error error = {0};
    PyThreadState *state = PyEval_SaveThread();
    bool built = report_build(&result, dump, &open->session, &open->noise, &progress, &error);
    built = built && (!full || python_read_variables(&result.python, &error));
    if (built && all_modules)
        report_gather_files(&result);
    PyEval_RestoreThread(state);
    if (!built || PyErr_Occurred())
        return raise_error(&error);
    return with_python(report_object(&result, with_environment, all_modules), &result,
                       &open->noise);
}

static PyObject *modules(PyObject *module, PyObject *arguments)
{
    OpenSession *open;
    PyObject *source, *callback;
    if (!PyArg_ParseTuple(arguments, "O&OO", session_argument, &open, &source, &callback))
        return NULL;
    Progress progress = progress_for(callback);
    CLEANUP(close_dump_at) Dump *dump = open_source(source, &progress);
    if (!dump || dump->is_saved_report)
        return dump ? content_object(dump) : NULL;
    CLEANUP(report_free) Report result = {0};
    Error error = {0};
    PyThreadState *state = PyEval_SaveThread();
    bool found = report_only_files(&result, dump, &open->session, &progress, &error);
    PyEval_RestoreThread(state);
    return found && !PyErr_Occurred() ? modules_object(&result.process, true) : raise_error(&error);
}

static PyObject *unpack(PyObject *module, PyObject *arguments)
{
    AUTO_DECREF PyObject *encoded = NULL;
    PyObject *callback;
    if (!PyArg_ParseTuple(arguments, "O&O", PyUnicode_FSConverter, &encoded, &callback))
        return NULL;
    const char *path = PyBytes_AsString(encoded);
    Progress progress = progress_for(callback);
    Error error = {0};
    PyThreadState *state = PyEval_SaveThread();
    int fd = dump_unpack(path, &progress, &error);
    PyEval_RestoreThread(state);
    return fd < 0 ? raise_about(path, &error) : PyLong_FromLong(fd);
}

/* gdb prints through stdio, and says nothing when that fails. */
static PyObject *take_stdout_error(PyObject *module, PyObject *unused)
{
    bool failed = ferror(stdout);
    clearerr(stdout);
    return PyBool_FromLong(failed);
}

PyMethodDef report_functions[] = {
    {"take_stdout_error", take_stdout_error, METH_NOARGS, NULL},
    {"report", report, METH_VARARGS, NULL},
    {"modules", modules, METH_VARARGS, NULL},
    {"unpack", unpack, METH_VARARGS, NULL},
    {0},
};
