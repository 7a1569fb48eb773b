#include "binding/model_loader.h"

#include "model/stacks.h"

typedef struct {
    Report *report;
    Map modules;             /* their indices, by name and start, and by name alone */
    Map frames;              /* by their objects, which threads share */
    const char *module_name; /* of the frame that is being read */
} Loader;

static void loader_free(Loader *loader)
{
    map_free(&loader->modules);
    map_free(&loader->frames);
}

ModuleIndex add_unlisted_module(Report *report, ModuleReport module)
{
    module.is_unlisted = true;
    return VEC_PUSH(&report->modules, module) ? (ModuleIndex)report->modules.count : 0;
}

static void index_modules(Loader *loader)
{
    ModuleReports *modules = &loader->report->modules;
    VEC_EACH (module, modules) {
        void *index = (void *)(module - modules->items + 1);
        module->known_path = module->path;
        module->known_build_id = module->build_id;
        map_add(&loader->modules, hash_string(0, module->name), index);
        map_add(&loader->modules, hash_string(~module->start, module->name), index);
    }
}

static ModuleIndex find_module(Loader *loader, const char *name, uint64_t start)
{
    uintptr_t index = (uintptr_t)(map_get(&loader->modules, hash_string(~start, name))
                                      ?: map_get(&loader->modules, hash_string(0, name)));
    if (!index && (index = add_unlisted_module(loader->report, (ModuleReport){name})))
        map_add(&loader->modules, hash_string(0, name), (void *)index);
    return (ModuleIndex)index;
}

static const char *load_string(Loader *loader, PyObject *object)
{
    AUTO_DECREF PyObject *bytes = utf8_of(object);
    AUTO_FREE Text text = {0};
    for (Py_ssize_t i = 0; bytes && i < PyBytes_Size(bytes); i++) {
        const char *piece = PyBytes_AsString(bytes) + i;
        text_printf(&text, i ? "\\x00%s" : "%s", piece);
        i += (Py_ssize_t)strlen(piece);
    }
    return bytes ? arena_strdup(&loader->report->arena, text_string(&text)) : NULL;
}

static uint64_t load_number(Loader *loader, const ModelType *type, PyObject *object)
{
    if (type->form < FORM_ADDRESS)
        return PyLong_AsUnsignedLongLongMask(object);
    const char *text = load_string(loader, object) ?: "";
    if (type->form == FORM_ADDRESS)
        return strtoull(text, NULL, 16);
    int known = word_index(type, text);
    Strings *later = &loader->report->later_words;
    if (known >= 0 || !VEC_PUSH(later, text))
        return known >= 0 ? (uint64_t)known : type->word_count - 1;
    return type->word_count + later->count - 1;
}

static bool load(Loader *loader, const ModelType *type, PyObject *object, void *value);

static bool load_field(Loader *loader, const ModelField *field, PyObject *object, void *record)
{
    void *value = (char *)record + field->offset;
    if (!object || object == Py_None)
        return object != NULL;
    if (field->is_pointer)
        value = *(void **)value = arena_alloc(&loader->report->arena, field->type->size);
    return value && load(loader, field->type, object, value);
}

static bool load_record(Loader *loader, const ModelType *type, PyObject *object, void *record)
{
    /* Frames refer to the modules, so those come first. */
    for (int pass = 0; pass < 2; pass++) {
        FIELD_EACH (field, type) {
            if ((field->type == &ModuleReports_type) == !pass &&
                !load_field(loader, field, PyTuple_GetItem(object, field - type->fields()), record))
                return false;
        }
        if (type == &Report_type && !pass)
            index_modules(loader);
    }
    ThreadReport *thread = record;
    return type != &ThreadReport_type || !thread->python || merge_python_frames(thread);
}

static bool load_frame(Loader *loader, PyObject *object, Frame *frame)
{
    const Frame *known = map_get(&loader->frames, (uintptr_t)object);
    if (known) {
        *frame = *known;
        return true;
    }
    loader->module_name = NULL;
    if (!load_record(loader, &Frame_type, object, frame))
        return false;
    if (loader->module_name)
        frame->module = find_module(loader, loader->module_name, frame->pc - frame->offset);
    known = arena_copy(&loader->report->arena, frame, sizeof *frame);
    return known && map_put(&loader->frames, (uintptr_t)object, known);
}

static PyObject *keys_and_values(PyObject *dict)
{
    AUTO_DECREF PyObject *list = PyList_New(0);
    PyObject *key, *value;
    for (Py_ssize_t at = 0; list && PyDict_Next(dict, &at, &key, &value);) {
        if (PyList_Append(list, key) != 0 || PyList_Append(list, value) != 0)
            return NULL;
    }
    return TAKE(list);
}

static bool load_list(Loader *loader, const ModelType *type, PyObject *object, List *list)
{
    AUTO_DECREF PyObject *items =
        type->form == FORM_ATTRIBUTES ? keys_and_values(object) : PySequence_List(object);
    size_t count = items ? (size_t)PyList_Size(items) : 0;
    if (!count)
        return items != NULL;
    /* A vector's capacity stays 0, so it is reallocated before it grows. */
    list->items = type->form == FORM_VECTOR
                      ? allocated(calloc(count, type->item->size))
                      : arena_alloc(&loader->report->arena, count * type->item->size);
    while (list->items && list->count < count) {
        size_t index = list->count++;
        if (!load(loader, type->item, PyList_GetItem(items, (Py_ssize_t)index),
                  list_item(type, list, index)))
            return false;
    }
    return list->items != NULL;
}

static bool load(Loader *loader, const ModelType *type, PyObject *object, void *value)
{
    if (type->fields)
        return type == &Frame_type ? load_frame(loader, object, value)
                                   : load_record(loader, type, object, value);
    if (type->item)
        return load_list(loader, type, object, value);
    if (type->form >= FORM_MODULE) {
        const char **string = type->form == FORM_MODULE ? &loader->module_name : value;
        return (*string = load_string(loader, object));
    }
    uint64_t number = load_number(loader, type, object);
    memcpy(value, &number, type->size);
    return !PyErr_Occurred();
}

static bool finish(bool loaded, const Report *report)
{
    if (!PyErr_Occurred() && (!loaded || attempt_failed()))
        PyErr_NoMemory();
    else if (loaded && !report->threads.count)
        PyErr_SetString(PyExc_ValueError, "a report needs a thread");
    return !PyErr_Occurred();
}

bool load_report(PyObject *object, Report *report)
{
    CLEANUP(loader_free) Loader loader = {report};
    return finish(load(&loader, &Report_type, object, report), report);
}

bool load_thread(PyObject *object, Report *report)
{
    CLEANUP(loader_free) Loader loader = {report};
    return finish(VEC_PUSH(&report->threads, (ThreadReport){0}) &&
                      load(&loader, &ThreadReport_type, object, report->threads.items),
                  report);
}
