#include "binding/python_objects.h"

PyObject *raise_about(const char *path, const Error *error)
{
    Error named;
    const char *name = same_text(path, "-")                  ? "standard input"
                       : starts_with(path, "/proc/self/fd/") ? "the dump" /* our own copy */
                                                             : path;
    error_set(&named, error->code, "%.200s: %s", name, error->message);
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

/* Its size was checked when it was recognised. */
static PyObject *content_object(Dump *dump)
{
    AUTO_FREE Text content = {0};
    char piece[1 << 16];
    for (size_t got;
         !content.failed && (got = pages_read(dump->pages, content.size, piece, sizeof piece));)
        text_append(&content, piece, got);
    if (content.failed)
        return PyErr_NoMemory();
    return PyErr_Occurred() ? NULL
                            : PyBytes_FromStringAndSize(content.bytes, (Py_ssize_t)content.size);
}

typedef struct {
    OpenSession *open;
    PyObject *source, *callback;
    int with_environment, all_modules, full;
    bool only_modules, only_crossings;
} Request;

static bool build(Report *result, Dump *dump, const Request *request, Progress *progress,
                  Error *error)
{
    Session *session = &request->open->session;
    if (request->only_modules || request->only_crossings)
        return report_only_files(result, dump, session, progress, error);
    if (!report_build(result, dump, session, &request->open->noise, progress, error) ||
        (request->full && !python_read_variables(&result->python, error)))
        return false;
    if (request->all_modules)
        report_gather_files(result);
    return true;
}

/* Takes over `object`, which may be NULL. */
static PyObject *with_failures(PyObject *object, const Report *report)
{
    AUTO_DECREF PyObject *plain = object;
    if (!plain || !report->failures.count)
        return TAKE(plain);
    AUTO_DECREF PyObject *replace = PyObject_GetAttrString(plain, "_replace");
    AUTO_DECREF PyObject *nothing = replace ? PyTuple_New(0) : NULL;
    AUTO_DECREF PyObject *fields =
        nothing ? Py_BuildValue("{sN}", "failures", strings_object(&report->failures, text_object))
                : NULL;
    return fields ? PyObject_Call(replace, nothing, fields) : NULL;
}

static PyObject *crossing_object(const Crossing *crossing, const Arch *arch)
{
    AUTO_DECREF PyObject *values = PyTuple_New(arch->register_count);
    for (unsigned i = 0; values && i < arch->register_count; i++) {
        PyObject *value = register_known(&crossing->caller, i)
                              ? PyLong_FromUnsignedLongLong(crossing->caller.value[i])
                              : Py_BuildValue("");
        if (!value || PyTuple_SetItem(values, i, value) != 0)
            return NULL;
    }
    return values ? Py_BuildValue("(KKKO)", crossing->pc, crossing->sp, crossing->caller.pc, values)
                  : NULL;
}

static PyObject *crossings_object(const Report *report)
{
    AUTO_DECREF PyObject *list = PyList_New(0);
    VEC_EACH (stack, &report->stacks) {
        VEC_EACH (crossing, &stack->crossings) {
            AUTO_DECREF PyObject *item =
                list ? crossing_object(crossing, report->process.dump->arch) : NULL;
            if (!item || PyList_Append(list, item) != 0)
                return NULL;
        }
    }
    return TAKE(list);
}

static PyObject *answer(const Request *request)
{
    Progress progress = progress_for(request->callback);
    CLEANUP(close_dump_at) Dump *dump = open_source(request->source, &progress);
    if (!dump || dump->is_saved_report)
        return dump ? content_object(dump) : NULL;
    CLEANUP(report_free) Report result = {0};
    Error error = {0};
    PyThreadState *state = PyEval_SaveThread();
    bool built = build(&result, dump, request, &progress, &error);
    PyEval_RestoreThread(state);
    if (!built || PyErr_Occurred())
        return raise_error(&error);
    if (request->only_modules)
        return modules_object(&result.process, true);
    if (request->only_crossings)
        return crossings_object(&result);
    PyObject *object = report_object(&result, request->with_environment, request->all_modules);
    return with_failures(with_python(object, &result, &request->open->noise), &result);
}

static PyObject *report(PyObject *module, PyObject *arguments)
{
    Request request = {0};
    return PyArg_ParseTuple(arguments, "O&OpppO", session_argument, &request.open, &request.source,
                            &request.with_environment, &request.all_modules, &request.full,
                            &request.callback)
               ? answer(&request)
               : NULL;
}

static PyObject *modules(PyObject *module, PyObject *arguments)
{
    Request request = {.only_modules = true};
    return PyArg_ParseTuple(arguments, "O&OO", session_argument, &request.open, &request.source,
                            &request.callback)
               ? answer(&request)
               : NULL;
}

static PyObject *crossings(PyObject *module, PyObject *arguments)
{
    Request request = {.only_crossings = true};
    return PyArg_ParseTuple(arguments, "O&OO", session_argument, &request.open, &request.source,
                            &request.callback)
               ? answer(&request)
               : NULL;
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
    if (attempt_failed())
        close_descriptor_at(&fd);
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
    {"crossings", crossings, METH_VARARGS, NULL},
    {"unpack", unpack, METH_VARARGS, NULL},
    {0},
};
