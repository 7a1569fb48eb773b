#include "binding/model_objects.h"

typedef struct {
    const Report *report;
    PyObject *classes; /* gdbext.model */
    PyObject *frames;  /* by frame_key, so that each is built once */
} Builder;

static PyObject *build(Builder *builder, const ModelType *type, const void *value);

static PyObject *build_field(Builder *builder, const ModelField *field, const void *record)
{
    const void *value = field_value(field, record);
    Form form = field->type->form;
    /* These have 0, False or () in Python where the JSON has nothing. */
    if (field->presence == IF_SET && !field->is_pointer &&
        (form <= FORM_UNSIGNED || form == FORM_SLICE || form == FORM_VECTOR))
        value = (const char *)record + field->offset;
    return value ? build(builder, field->type, value) : Py_BuildValue("");
}

static PyObject *build_record(Builder *builder, const ModelType *type, const void *record)
{
    AUTO_DECREF PyObject *values = PyList_New(0);
    FIELD_EACH (field, type) {
        if (!values || !append_new(values, build_field(builder, field, record)))
            return NULL;
    }
    AUTO_DECREF PyObject *class = PyObject_GetAttrString(builder->classes, type->name);
    /* What the class's own __new__ does, without running Python code. */
    return class ? PyObject_CallMethod((PyObject *)&PyTuple_Type, "__new__", "OO", class, values)
                 : NULL;
}

static PyObject *build_frame(Builder *builder, const Frame *frame)
{
    AUTO_DECREF PyObject *key = PyLong_FromUnsignedLongLong(frame_key(frame));
    PyObject *known = key ? PyDict_GetItem(builder->frames, key) : NULL;
    Py_XINCREF(known);
    if (known || !key)
        return known;
    AUTO_DECREF PyObject *made = build_record(builder, &Frame_type, frame);
    return made && PyDict_SetItem(builder->frames, key, made) == 0 ? TAKE(made) : NULL;
}

static PyObject *build_list(Builder *builder, const ModelType *type, const List *list)
{
    AUTO_DECREF PyObject *items = PyList_New(0);
    for (size_t i = 0; items && i < list->count; i++) {
        const void *item = list_item(type, list, i);
        if (is_listed(type, item) && !append_new(items, build(builder, type->item, item)))
            return NULL;
    }
    if (!items || type->form != FORM_ATTRIBUTES)
        return items ? PyList_AsTuple(items) : NULL;
    AUTO_DECREF PyObject *dict = PyDict_New();
    for (Py_ssize_t i = 0; dict && i + 1 < PyList_Size(items); i += 2) {
        if (PyDict_SetItem(dict, PyList_GetItem(items, i), PyList_GetItem(items, i + 1)) != 0)
            return NULL;
    }
    return TAKE(dict);
}

static PyObject *build(Builder *builder, const ModelType *type, const void *value)
{
    if (type->fields)
        return type == &Frame_type ? build_frame(builder, value)
                                   : build_record(builder, type, value);
    if (type->item)
        return build_list(builder, type, value);
    const char *string = type->form >= FORM_WORD ? string_of(builder->report, type, value) : "";
    switch (type->form) {
    case FORM_FLAG:
        return PyBool_FromLong((long)number_at(type, value));
    case FORM_SIGNED:
        return PyLong_FromLongLong((long long)number_at(type, value));
    case FORM_UNSIGNED:
        return PyLong_FromUnsignedLongLong(number_at(type, value));
    case FORM_ADDRESS:
        return address_object(number_at(type, value));
    case FORM_MODULE:
    case FORM_PATH:
        return path_object(string);
    case FORM_NAME:
        return name_object(string);
    default:
        return text_object(string);
    }
}

PyObject *model_object(const Report *report, const ModelType *type, const void *value)
{
    AUTO_DECREF PyObject *classes = PyImport_ImportModule("gdbext.model");
    AUTO_DECREF PyObject *frames = classes ? PyDict_New() : NULL;
    return frames ? build(&(Builder){report, classes, frames}, type, value) : NULL;
}
