#include "binding/python_objects.h"

#include "fingerprint/python_roles.h"
#include "report/python_threads.h"

typedef struct {
    const Noise *noise;
    PyObject *by_code;  /* a code's address: its function, file and role */
    PyObject *by_place; /* threads share a few distinct frames, so each is built once */
} Builder;

/* Surrogates in the dumped string come out as they went in, whatever the locale. */
static PyObject *name_object(const char *name)
{
    return name ? PyUnicode_DecodeUTF8(name, (Py_ssize_t)strlen(name), "surrogateescape")
                : Py_BuildValue("");
}

static PyObject *number_if(bool known, long number)
{
    return known ? PyLong_FromLong(number) : Py_BuildValue("");
}

/* Takes over `value`. */
static PyObject *replaced(PyObject *record, const char *field, PyObject *value)
{
    AUTO_DECREF PyObject *keywords = Py_BuildValue("{sN}", field, value);
    AUTO_DECREF PyObject *nothing = keywords && record ? PyTuple_New(0) : NULL;
    AUTO_DECREF PyObject *method = nothing ? PyObject_GetAttrString(record, "_replace") : NULL;
    return method ? PyObject_Call(method, nothing, keywords) : NULL;
}

static PyObject *variables_object(const PythonFrame *frame)
{
    if (!frame->variables)
        return Py_BuildValue("");
    AUTO_DECREF PyObject *list = PyList_New(0);
    for (size_t i = 0; i < frame->variable_count; i++) {
        const PythonVariable *variable = &frame->variables[i];
        if (!append_new(list,
                        model_object("Variable", "(NNNN)", name_object(variable->name),
                                     name_object(variable->type), name_object(variable->value),
                                     PyBool_FromLong(variable->is_argument))))
            return NULL;
    }
    return list ? PyList_AsTuple(list) : NULL;
}

/* Returns a borrowed reference. */
static PyObject *code_object(Builder *builder, const PythonFrame *python)
{
    AUTO_DECREF PyObject *key = PyLong_FromUnsignedLongLong(python->code);
    PyObject *known = key ? PyDict_GetItem(builder->by_code, key) : NULL;
    if (known || !key)
        return known;
    Frame frame = frame_for_python(python->function, python->file, 0);
    AUTO_DECREF PyObject *made =
        Py_BuildValue("(NNs)", name_object(python->function), name_object(python->file),
                      role_name(python_role(&frame, builder->noise)));
    return made && PyDict_SetItem(builder->by_code, key, made) == 0 ? made : NULL;
}

static PyObject *frame_object(Builder *builder, const PythonFrame *frame, Position position)
{
    uint64_t words[] = {frame->code,
                        frame->line,
                        (uint64_t)frame->interpreter,
                        (uint64_t)position.index,
                        position.turn,
                        (uintptr_t)frame->variables};
    AUTO_DECREF PyObject *key = PyBytes_FromStringAndSize((const char *)words, sizeof words);
    PyObject *known = key ? PyDict_GetItem(builder->by_place, key) : NULL;
    PyObject *code = key && !known ? code_object(builder, frame) : NULL;
    Py_XINCREF(known);
    if (!code)
        return known;
    AUTO_DECREF PyObject *made = model_object(
        "PythonFrame", "(OONLONIN)", PyTuple_GetItem(code, 0), PyTuple_GetItem(code, 1),
        number_if(frame->line, frame->line), (long long)frame->interpreter,
        PyTuple_GetItem(code, 2), number_if(position.index != UNPLACED, position.index),
        position.turn, variables_object(frame));
    return made && PyDict_SetItem(builder->by_place, key, made) == 0 ? TAKE(made) : NULL;
}

static PyObject *exception_object(PythonException exception)
{
    return exception.type ? model_object("PythonException", "(NN)", name_object(exception.type),
                                         name_object(exception.message))
                          : Py_BuildValue("");
}

static PyObject *thread_object(Builder *builder, const ThreadReport *thread)
{
    const PythonThread *python = thread->python;
    AUTO_DECREF PyObject *frames = PyList_New(0);
    size_t cursor = 0;
    VEC_EACH (frame, &python->frames) {
        Position position = position_of(&thread->frames, frame, &cursor);
        if (!append_new(frames, frame_object(builder, frame, position)))
            return NULL;
    }
    return model_object("PythonThread", "(NNNNNN)", PyBool_FromLong(python->holds_gil),
                        name_object(python->name), frames ? PyList_AsTuple(frames) : NULL,
                        PyBool_FromLong(thread->waits_for_gil), exception_object(python->raising),
                        exception_object(python->handling));
}

static PyObject *threads_object(PyObject *object, const Report *report, const Noise *noise)
{
    AUTO_DECREF PyObject *by_code = PyDict_New(), *by_place = PyDict_New();
    AUTO_DECREF PyObject *threads = PyObject_GetAttrString(object, "threads");
    AUTO_DECREF PyObject *list = by_code && by_place && threads ? PySequence_List(threads) : NULL;
    Builder builder = {noise, by_code, by_place};
    for (Py_ssize_t i = 0; list && i < (Py_ssize_t)report->threads.count; i++) {
        const ThreadReport *thread = &report->threads.items[i];
        if (!thread->python)
            continue;
        PyObject *whole =
            replaced(PyList_GetItem(list, i), "python", thread_object(&builder, thread));
        if (!whole || PyList_SetItem(list, i, whole) != 0)
            return NULL;
    }
    return list ? PyList_AsTuple(list) : NULL;
}

static PyObject *runtime_object(const Python *python)
{
    AUTO_DECREF PyObject *list = PyList_New(0);
    /* CPython lists the newest first. */
    for (size_t i = python->interpreters.count; i--;) {
        const PythonInterpreter *each = &python->interpreters.items[i];
        if (!append_new(list, model_object("Interpreter", "(LNNN)", (long long)each->id,
                                           address_object(each->gil.start),
                                           number_if(each->gil_holder, each->gil_holder),
                                           PyBool_FromLong(each->collecting))))
            return NULL;
    }
    return model_object("PythonRuntime", "(NNN)", text_object(python->where.version),
                        PyBool_FromLong(python->where.free_threaded),
                        list ? PyList_AsTuple(list) : NULL);
}

PyObject *with_python(PyObject *object, const Report *report, const Noise *noise)
{
    if (!object || !report->python.interpreters.count)
        return object;
    AUTO_DECREF PyObject *native = object;
    AUTO_DECREF PyObject *threaded =
        replaced(native, "threads", threads_object(native, report, noise));
    return threaded ? replaced(threaded, "python", runtime_object(&report->python)) : NULL;
}
