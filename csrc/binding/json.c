/* Any of Python's named tuples, sequences, dicts and plain values as JSON, laid out as a report. */
#include "binding/binding.h"

#include "render/json.h"

/* A list of a record's or a dict's (key, value), without the fields that have their default; or
 * NULL, without an exception, for anything else. */
static PyObject *members_of(PyObject *value)
{
    if (PyDict_Check(value))
        return PyDict_Items(value);
    if (!PyTuple_Check(value) || PyTuple_CheckExact(value))
        return NULL;
    AUTO_DECREF PyObject *names = PyObject_GetAttrString(value, "_fields");
    AUTO_DECREF PyObject *defaults =
        names ? PyObject_GetAttrString(value, "_field_defaults") : NULL;
    AUTO_DECREF PyObject *members = defaults ? PyList_New(0) : NULL;
    for (Py_ssize_t i = 0; members && i < PyTuple_Size(names); i++) {
        PyObject *name = PyTuple_GetItem(names, i), *member = PyTuple_GetItem(value, i);
        PyObject *usual = PyDict_GetItem(defaults, name);
        int is_usual = usual ? PyObject_RichCompareBool(member, usual, Py_EQ) : 0;
        bool is_class = is_usual == 0 && PyUnicode_CompareWithASCIIString(name, "class_") == 0;
        if (is_usual < 0 ||
            (!is_usual && !append_new(members, is_class ? Py_BuildValue("(sO)", "class", member)
                                                        : PyTuple_Pack(2, name, member))))
            return NULL;
    }
    return TAKE(members);
}

static bool is_list(PyObject *value)
{
    return PyList_Check(value) || PyTuple_CheckExact(value);
}

static bool fits_one_line(PyObject *members)
{
    for (Py_ssize_t i = 0; members && i < PyList_Size(members); i++) {
        PyObject *member = PyTuple_GetItem(PyList_GetItem(members, i), 1);
        AUTO_DECREF PyObject *inner = PyErr_Occurred() ? NULL : members_of(member);
        if (is_list(member) ? PySequence_Size(member) > 0 : !fits_one_line(inner))
            return false;
    }
    return true;
}

typedef struct {
    Json json;
    Arena arena;
    Map lines; /* threads share their frames, so an object of one line is written once */
} Writer;

static bool write_value(Writer *writer, PyObject *value);

static bool write_members(Writer *writer, PyObject *value, PyObject *members)
{
    Text *text = writer->json.text;
    size_t start = text->size;
    bool on_one_line = fits_one_line(members);
    json_open(&writer->json, '{', on_one_line);
    for (Py_ssize_t i = 0; i < PyList_Size(members); i++) {
        PyObject *pair = PyList_GetItem(members, i);
        json_next(&writer->json, NULL);
        if (PyErr_Occurred() || !write_value(writer, PyTuple_GetItem(pair, 0)))
            return false;
        text_add(text, ": ");
        if (!write_value(writer, PyTuple_GetItem(pair, 1)))
            return false;
    }
    json_close(&writer->json, '}');
    const char *line =
        on_one_line && !text->failed ? arena_strdup(&writer->arena, text->bytes + start) : NULL;
    return !line || map_put(&writer->lines, (uintptr_t)value, line) || PyErr_NoMemory();
}

static bool write_value(Writer *writer, PyObject *value)
{
    Text *text = writer->json.text;
    const char *known = value == Py_None    ? "null"
                        : value == Py_True  ? "true"
                        : value == Py_False ? "false"
                                            : map_get(&writer->lines, (uintptr_t)value);
    if (known) {
        text_add(text, known);
        return true;
    }
    if (is_list(value)) {
        json_open(&writer->json, '[', !PySequence_Size(value));
        for (Py_ssize_t i = 0; i < PySequence_Size(value); i++) {
            AUTO_DECREF PyObject *item = PySequence_GetItem(value, i);
            json_next(&writer->json, NULL);
            if (!item || !write_value(writer, item))
                return false;
        }
        json_close(&writer->json, ']');
        return true;
    }
    AUTO_DECREF PyObject *members = members_of(value);
    if (members || PyErr_Occurred())
        return members && write_members(writer, value, members);
    bool is_string = PyUnicode_Check(value);
    AUTO_DECREF PyObject *number = is_string ? NULL : PyObject_Repr(value);
    AUTO_DECREF PyObject *bytes = is_string || number ? utf8_of(number ?: value) : NULL;
    if (bytes && is_string)
        json_string(text, FORM_NAME, PyBytes_AsString(bytes), (size_t)PyBytes_Size(bytes));
    else if (bytes)
        text_add(text, PyBytes_AsString(bytes));
    return bytes != NULL;
}

static PyObject *to_json(PyObject *module, PyObject *value)
{
    AUTO_FREE Text text = {0};
    Writer writer = {{&text}};
    bool written = write_value(&writer, value);
    map_free(&writer.lines);
    arena_free(&writer.arena);
    return written ? text_object(text_string(&text)) : NULL;
}

PyMethodDef json_functions[] = {
    {"to_json", to_json, METH_O, NULL},
    {0},
};
