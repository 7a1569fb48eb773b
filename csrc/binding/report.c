#include "binding/report.h"
#include "binding/live.h"
#include "binding/model_objects.h"

#include <fcntl.h>

#include "dump/crash_log.h"
#include "dump/open.h"
#include "dump/unpack.h"
#include "io/files.h"
#include "report/describe.h"

PyObject *raise_about(const char *path, const Error *error)
{
    Error named = *error;
    fail_about_dump(path, &named);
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

static Dump *open_standard_input(Progress *progress, int *archive)
{
    Error error = {0};
    PyThreadState *state = PyEval_SaveThread();
    Dump *dump = dump_open_standard_input(progress, archive, &error);
    PyEval_RestoreThread(state);
    if (!dump && *archive < 0)
        raise_about("-", &error);
    return dump;
}

static PyObject *content_object(Dump *dump)
{
    AUTO_FREE Text content = {0};
    dump_content(dump, &content);
    if (content.failed)
        return PyErr_NoMemory();
    return PyErr_Occurred() ? NULL
                            : PyBytes_FromStringAndSize(content.bytes, (Py_ssize_t)content.size);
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

static bool add_crossing(PyObject *list, const Crossing *crossing, const Arch *arch)
{
    AUTO_DECREF PyObject *item = list ? crossing_object(crossing, arch) : NULL;
    return item && PyList_Append(list, item) == 0;
}

/* Where libc has little call-frame information, gdb also needs the steps that were made without. */
static bool add_steps_without_rules(PyObject *list, const Stack *stack, const Arch *arch)
{
    const StackFrame *callee = NULL;
    VEC_EACH (frame, &stack->frames) {
        if (frame->trust == TRUST_TAIL_CALL)
            continue;
        if (callee && !callee->is_missing && frame->trust != TRUST_CFI) {
            Crossing step = {callee->pc, callee->sp, stack_registers(stack, frame)};
            register_set(&step.caller, arch->sp, frame->sp);
            if (!callee->is_trampoline && !add_crossing(list, &step, arch))
                return false;
        }
        callee = frame;
    }
    return true;
}

static PyObject *crossings_object(const Analysis *analysis)
{
    const Arch *arch = analysis->process.dump->arch;
    AUTO_DECREF PyObject *list = PyList_New(0);
    VEC_EACH (stack, &analysis->stacks) {
        if (arch->lacks_frame_records && !add_steps_without_rules(list, stack, arch))
            return NULL;
        VEC_EACH (crossing, &stack->crossings) {
            if (!add_crossing(list, crossing, arch))
                return NULL;
        }
    }
    return TAKE(list);
}

typedef PyObject *Converter(const Analysis *analysis);

static PyObject *analyse_dump(OpenSession *open, Dump *dump, ReportOptions options,
                              Progress *progress, Converter *convert)
{
    CLEANUP(analysis_free) Analysis analysis = {0};
    Error error = {0};
    options.noise = open->noise;
    PyThreadState *state = PyEval_SaveThread();
    bool made = report_make(&analysis, dump, &open->session, &options, progress, &error);
    PyEval_RestoreThread(state);
    return made && !PyErr_Occurred() ? convert(&analysis) : raise_error(&error);
}

static PyObject *answer(OpenSession *open, PyObject *source, ReportOptions options,
                        PyObject *callback, Converter *convert)
{
    Progress progress = progress_for(callback);
    CLEANUP(close_dump_at) Dump *dump = open_source(source, &progress);
    if (!dump || dump->is_saved_report)
        return dump ? content_object(dump) : NULL;
    return analyse_dump(open, dump, options, &progress, convert);
}

static PyObject *report_object(const Analysis *analysis)
{
    return model_object(&analysis->report, &Report_type, &analysis->report);
}

static PyObject *report(PyObject *module, PyObject *arguments)
{
    OpenSession *open;
    PyObject *source, *callback;
    int environment, all_modules, variables;
    if (!PyArg_ParseTuple(arguments, "O&OpppO", session_argument, &open, &source, &environment,
                          &all_modules, &variables, &callback))
        return NULL;
    ReportOptions options = {
        .with_environment = environment, .with_variables = variables, .all_modules = all_modules};
    return answer(open, source, options, callback, report_object);
}

static PyObject *report_all(PyObject *module, PyObject *arguments)
{
    OpenSession *open;
    PyObject *source, *callback;
    int environment;
    if (!PyArg_ParseTuple(arguments, "O&OpO", session_argument, &open, &source, &environment,
                          &callback))
        return NULL;
    Progress progress = progress_for(callback);
    int archive = -1;
    CLEANUP(close_dump_at)
    Dump *dump = source == Py_None ? open_standard_input(&progress, &archive)
                                   : open_source(source, &progress);
    if (archive >= 0)
        return PyLong_FromLong(archive);
    if (!dump || dump->is_saved_report)
        return dump ? content_object(dump) : NULL;
    AUTO_DECREF PyObject *list = PyList_New(0);
    ReportOptions options = {.with_environment = environment};
    size_t count = !dump->log ? 1 : dump->log->signal ? dump->crashes.count : 0;
    for (size_t i = 0; list && i < count; i++) {
        if (dump->log)
            crash_log_choose(dump, i);
        if (!append_new(list, analyse_dump(open, dump, options, &progress, report_object)))
            return NULL;
    }
    return TAKE(list);
}

static PyObject *crossings(PyObject *module, PyObject *arguments)
{
    OpenSession *open;
    PyObject *source, *callback;
    if (!PyArg_ParseTuple(arguments, "O&OO", session_argument, &open, &source, &callback))
        return NULL;
    return answer(open, source, (ReportOptions){.only_modules = true}, callback, crossings_object);
}

static PyObject *core_attributes(PyObject *module, PyObject *path)
{
    AUTO_DECREF PyObject *encoded = NULL;
    if (!PyUnicode_FSConverter(path, (void *)&encoded))
        return NULL;
    struct stat status;
    AUTO_CLOSE int fd = open_regular(AT_FDCWD, PyBytes_AsString(encoded), &status);
    CLEANUP(report_free) Report owner = {0};
    Attributes attributes = systemd_attributes(fd, &owner.arena);
    return model_object(&owner, &Attributes_type, &attributes);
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
    AUTO_CLOSE int original = -1;
    PyThreadState *state = PyEval_SaveThread();
    AUTO_CLOSE int fd = dump_unpack(path, &progress, &original, &error);
    PyEval_RestoreThread(state);
    if (fd < 0 || attempt_failed())
        return raise_about(path, &error);
    return original < 0 ? Py_BuildValue("iO", take_descriptor(&fd), Py_None)
                        : Py_BuildValue("ii", take_descriptor(&fd), take_descriptor(&original));
}

static PyObject *unpack_head(PyObject *module, PyObject *path)
{
    AUTO_DECREF PyObject *encoded = NULL;
    if (!PyUnicode_FSConverter(path, (void *)&encoded))
        return NULL;
    AUTO_CLOSE int fd = dump_unpack_head(PyBytes_AsString(encoded), &(Progress){0});
    return fd < 0 || attempt_failed() ? Py_BuildValue("") : PyLong_FromLong(take_descriptor(&fd));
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
    {"report_all", report_all, METH_VARARGS, NULL},
    {"core_attributes", core_attributes, METH_O, NULL},
    {"crossings", crossings, METH_VARARGS, NULL},
    {"unpack", unpack, METH_VARARGS, NULL},
    {"unpack_head", unpack_head, METH_O, NULL},
    {0},
};
