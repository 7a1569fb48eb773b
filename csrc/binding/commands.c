/* The commands of cli/, for gdb and for `python -m gdbext`, and their options for argparse. */
#include "binding/live.h"
#include "binding/model_loader.h"
#include "binding/settings.h"

#include "base/parallel.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/parse.h"
#include "cli/progress_line.h"
#include "dump/open.h"

static bool succeeded(PyObject *result, Error *error)
{
    Py_XDECREF(result);
    return result || fail_cancelled(error); /* the exception says more */
}

/* The job runs without the GIL, and each of these takes it back for a moment. */
#define WITH_GIL CLEANUP(release_gil) PyGILState_STATE gil = PyGILState_Ensure()

static void release_gil(const PyGILState_STATE *state)
{
    PyGILState_Release(*state);
}

static bool write_result(Job *job, const Text *result, Error *error)
{
    WITH_GIL;
    return succeeded(
        PyObject_CallMethod(job->host.context, "write", "N", text_object(result->bytes)), error);
}

static void say(void *host, const char *line)
{
    WITH_GIL;
    if (!PyErr_Occurred())
        Py_XDECREF(PyObject_CallMethod(host, "say", "N", text_object(line)));
}

static PyObject *arguments_object(const Job *job)
{
    const Arguments *given = &job->arguments;
    return Py_BuildValue("{sNsNsNsNsNsNszszsNsNsN}", "dump", path_object(dump_of(job)), "symbols",
                         strings_object(&given->places.symbols, path_object), "sysroot",
                         path_object(given->places.sysroot), "offline",
                         PyBool_FromLong(given->places.offline), "noise", noise_object(&job->noise),
                         "output", path_object(given->output), "format", given->format, "fail_on",
                         given->fail_on, "latest", path_object(given->latest), "env",
                         PyBool_FromLong(given->env), "full", PyBool_FromLong(given->full));
}

static bool ask_python(Job *job, const Dump *saved, Report *report, Error *error)
{
    AUTO_FREE Text content = {0};
    if (saved)
        dump_content(saved, &content);
    WITH_GIL;
    if (attempt_failed())
        return false;
    AUTO_DECREF PyObject *answer =
        PyObject_CallMethod(job->host.context, "make_report", "Ny#", arguments_object(job),
                            content.bytes, (Py_ssize_t)content.size);
    PyObject *object, *places;
    return (answer && PyArg_ParseTuple(answer, "OO", &object, &places) &&
            copy_strings(places, &job->arena, &job->session.options.folders) &&
            load_report(object, report)) ||
           fail_cancelled(error);
}

static bool reported(Job *job, Error *error)
{
    WITH_GIL;
    return !PyErr_Occurred() &&
           succeeded(PyObject_CallMethod(job->host.context, "reported", "N", arguments_object(job)),
                     error);
}

static bool open_target(Job *job, const char **path, Dump **process, Error *error)
{
    WITH_GIL;
    AUTO_DECREF PyObject *answer = PyObject_CallMethod(job->host.context, "own_target", NULL);
    PyObject *target, *places;
    return (answer && PyArg_ParseTuple(answer, "OO", &target, &places) &&
            copy_strings(places, &job->arena, &job->session.options.folders) &&
            (PyTuple_Check(target) ? (*process = open_live(target)) != NULL
                                   : copy_string(target, &job->arena, path))) ||
           fail_cancelled(error);
}

static bool update(void *context, const char *activity, uint64_t done, uint64_t total)
{
    if (!((Job *)context)->host.is_streaming)
        show_progress(activity, done, total);
    return progress_for(Py_None).update(Py_None, activity, done, total);
}

static int command_argument(PyObject *name, void *result)
{
    const char *text;
    const Command *command = PyArg_Parse(name, "s", &text) ? command_named(text) : NULL;
    if (!command && !PyErr_Occurred())
        PyErr_SetObject(PyExc_KeyError, name);
    return (*(const Command **)result = command) != NULL;
}

static PyObject *run_command(PyObject *module, PyObject *arguments)
{
    const Command *command;
    PyObject *list, *host, *fetcher;
    int colour, has_target;
    unsigned width;
    CLEANUP(job_free) Job job = {0};
    AUTO_VEC Strings words = {0};
    if (!PyArg_ParseTuple(arguments, "O&OOOpIp", command_argument, &command, &list, &host, &fetcher,
                          &colour, &width, &has_target))
        return NULL;
    job.host = (Host){host,         NULL,
                      colour,       width ?: USUAL_WIDTH,
                      has_target,   .progress = {update, &job},
                      write_result, say,
                      ask_python,   reported,
                      open_target};
    if (!copy_strings(list, &job.arena, &words) ||
        !copy_string(fetcher, &job.arena, &job.host.fetcher))
        return NULL;
    Error error = {0};
    if (!parse_arguments(command->syntax, &words, &job.arguments, &error) || attempt_failed())
        return raise_error(&error);
    if (job.arguments.help)
        Py_RETURN_NONE;
    PyThreadState *state = PyEval_SaveThread();
    bool done = command_run(command, &job, &error);
    PyEval_RestoreThread(state);
    return done && !PyErr_Occurred() ? PyLong_FromLong(job.status) : raise_error(&error);
}

static PyObject *option_object(const Option *option)
{
    static const char *const takes[] = {"none", "one", "required", "optional", "many"};
    Strings choices = {(const char **)option->choices};
    while (choices.items[choices.count])
        choices.count++;
    return Py_BuildValue("(ss#szzN)", option->name, &option->letter, (Py_ssize_t) !!option->letter,
                         takes[option->takes], option->value, option->help,
                         strings_object(&choices, text_object));
}

static PyObject *syntax(PyObject *module, PyObject *name)
{
    const Command *command;
    if (!command_argument(name, (void *)&command))
        return PyErr_ExceptionMatches(PyExc_KeyError) ? PyErr_Clear(), Py_BuildValue("") : NULL;
    AUTO_DECREF PyObject *options = PyList_New(0);
    OPTION_EACH (option, command->syntax) {
        if (!options || !append_new(options, option_object(*option)))
            return NULL;
    }
    return Py_BuildValue("(sNO)", command->syntax->description,
                         option_object(&command->syntax->operand), options);
}

static PyObject *status_object(PyObject *module, PyObject *arguments)
{
    const char *fail_on;
    int crash, is_new, incomplete;
    return PyArg_ParseTuple(arguments, "zppp", &fail_on, &crash, &is_new, &incomplete)
               ? PyLong_FromLong(status_for(fail_on, crash, is_new, incomplete))
               : NULL;
}

static PyObject *check_output_object(PyObject *module, PyObject *list)
{
    CLEANUP(arena_free) Arena arena = {0};
    AUTO_VEC Strings paths = {0};
    Error error = {0};
    if (!copy_strings(list, &arena, &paths))
        return NULL;
    return !paths.count || check_output(paths.items[--paths.count], &paths, false, &error)
               ? Py_BuildValue("")
               : raise_error(&error);
}

static PyObject *wants_colour_object(PyObject *module, PyObject *unused)
{
    return PyBool_FromLong(wants_colour());
}

static PyObject *output_width_object(PyObject *module, PyObject *unused)
{
    return PyLong_FromSize_t(output_width());
}

static PyObject *show_progress_object(PyObject *module, PyObject *arguments)
{
    const char *activity;
    unsigned long long done, total;
    if (!PyArg_ParseTuple(arguments, "sKK", &activity, &done, &total))
        return NULL;
    show_progress(activity, done, total);
    Py_RETURN_NONE;
}

static PyObject *expect_busy_cores(PyObject *module, PyObject *nothing)
{
    cores_are_busy = true;
    Py_RETURN_NONE;
}

PyMethodDef command_functions[] = {
    {"expect_busy_cores", expect_busy_cores, METH_NOARGS, NULL},
    {"run_command", run_command, METH_VARARGS, NULL},
    {"syntax", syntax, METH_O, NULL},
    {"status_for", status_object, METH_VARARGS, NULL},
    {"check_output", check_output_object, METH_O, NULL},
    {"wants_colour", wants_colour_object, METH_NOARGS, NULL},
    {"output_width", output_width_object, METH_NOARGS, NULL},
    {"show_progress", show_progress_object, METH_VARARGS, NULL},
    {0},
};
