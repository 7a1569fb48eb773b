#include "binding/model_loader.h"

#include "render/access.h"
#include "render/block.h"
#include "render/folded_name.h"
#include "render/last_calls.h"
#include "render/names.h"
#include "render/text.h"

static PyObject *report_text(PyObject *module, PyObject *arguments, PyObject *keywords)
{
    static char *names[] = {"", "colour", "width", "only_summary", "foldable", NULL};
    PyObject *object;
    int colour = false, only_summary = false, foldable = false;
    unsigned width = 0;
    CLEANUP(report_free) Report report = {0};
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O|pIpp", names, &object, &colour, &width,
                                     &only_summary, &foldable) ||
        !load_report(object, &report))
        return NULL;
    AUTO_FREE Text text = {0};
    Terminal terminal = {&text, colour, width ?: USUAL_WIDTH, .is_foldable = foldable};
    if (only_summary)
        render_summary(terminal, &report);
    else
        render_report(terminal, &report, false, NULL);
    return text_object(text_string(&text));
}

static PyObject *access_text(PyObject *module, PyObject *object)
{
    CLEANUP(report_free) Report report = {0};
    AUTO_FREE Text text = {0};
    if (!load_report(object, &report))
        return NULL;
    append_access(&text, &report);
    return text_object(text_string(&text));
}

static PyObject *heap_text(PyObject *module, PyObject *object)
{
    CLEANUP(report_free) Report report = {0};
    AUTO_FREE Text text = {0};
    if (!load_report(object, &report))
        return NULL;
    append_heap_verdict(&text, &report.crash);
    return text_object(text_string(&text));
}

static PyObject *printable(PyObject *module, PyObject *string)
{
    AUTO_DECREF PyObject *bytes = utf8_of(string);
    AUTO_FREE Text text = {0};
    if (!bytes)
        return NULL;
    append_printable(&text, PyBytes_AsString(bytes), (size_t)PyBytes_Size(bytes));
    return text_object(text_string(&text));
}

static PyObject *folded_name(PyObject *module, PyObject *arguments)
{
    PyObject *name;
    unsigned width;
    AUTO_DECREF PyObject *bytes =
        PyArg_ParseTuple(arguments, "UI", &name, &width) ? utf8_of(name) : NULL;
    AUTO_FREE Text text = {0};
    if (!bytes)
        return NULL;
    append_folded_name(&text, PyBytes_AsString(bytes), width);
    return text_object(text_string(&text));
}

static PyObject *package_label(PyObject *module, PyObject *json)
{
    AUTO_DECREF PyObject *bytes = utf8_of(json);
    AUTO_FREE Text text = {0};
    if (!bytes)
        return NULL;
    append_package_label(&text, PyBytes_AsString(bytes));
    return text_object(text_string(&text));
}

static PyObject *shared_folder(PyObject *module, PyObject *sequence)
{
    CLEANUP(arena_free) Arena arena = {0};
    AUTO_VEC Strings files = {0};
    AUTO_FREE Text text = {0};
    if (!copy_strings(sequence, &arena, &files))
        return NULL;
    append_shared_folder(&text, &files);
    return path_object(text_string(&text));
}

static PyObject *call_levels(PyObject *module, PyObject *list)
{
    AUTO_VEC Addresses depths = {0};
    for (Py_ssize_t i = 0; i < PyList_Size(list) && !PyErr_Occurred(); i++)
        VEC_ADD(&depths, PyLong_AsUnsignedLongLong(PyList_GetItem(list, i)));
    AUTO_DECREF PyObject *levels =
        !PyErr_Occurred() && depths_to_levels(&depths) ? PyList_New(0) : NULL;
    VEC_EACH (level, &depths) {
        if (!levels || !append_new(levels, PyLong_FromUnsignedLongLong(*level)))
            return NULL;
    }
    return TAKE(levels);
}

PyMethodDef render_functions[] = {
    {"report_text", (PyCFunction)(void (*)(void))report_text, METH_VARARGS | METH_KEYWORDS, NULL},
    {"heap_text", heap_text, METH_O, NULL},
    {"access_text", access_text, METH_O, NULL},
    {"printable", printable, METH_O, NULL},
    {"folded_name", folded_name, METH_VARARGS, NULL},
    {"package_label", package_label, METH_O, NULL},
    {"shared_folder", shared_folder, METH_O, NULL},
    {"call_levels", call_levels, METH_O, NULL},
    {0},
};
