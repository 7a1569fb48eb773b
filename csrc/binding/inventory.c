/* What the symbol store needs to know of ELF files. */
#include "binding/binding.h"

#include "cli/listing.h"
#include "store/code_comparison.h"
#include "store/inventory.h"
#include "store/loaded_bytes.h"
#include "store/references.h"
#include "store/split_export.h"
#include "store/symtab_links.h"

static PyObject *id_object(const BuildId *id)
{
    char hex[BUILD_ID_HEX_SIZE];
    return text_object(id->size ? build_id_hex(id, hex) : NULL);
}

/* The fields of gdbext.store.inventory.ElfFile, in order. */
static PyObject *entry_object(const char *path, const InventoryEntry *entry)
{
    return Py_BuildValue(
        "NiiN(KK)KNNNNNN(KK)NNN", path_object(path), (int)entry->content, entry->error,
        PyBool_FromLong(entry->is_link), (unsigned long long)entry->device,
        (unsigned long long)entry->inode, (unsigned long long)entry->size, id_object(&entry->id),
        PyBool_FromLong(entry->has_dwarf), PyBool_FromLong(entry->has_symtab),
        PyBool_FromLong(entry->has_debug_data), PyBool_FromLong(entry->may_be_split),
        PyBool_FromLong(entry->has_trailer), (unsigned long long)entry->text.start,
        (unsigned long long)entry->text.end, path_object(entry->debuglink),
        path_object(entry->dwz_path), id_object(&entry->dwz_id));
}

static PyObject *inspect_elf(PyObject *module, PyObject *path)
{
    AUTO_DECREF PyObject *encoded = NULL;
    if (!PyUnicode_FSConverter(path, (void *)&encoded))
        return NULL;
    const char *name = PyBytes_AsString(encoded);
    CLEANUP(inventory_entry_free) InventoryEntry entry = {0};
    PyThreadState *thread = PyEval_SaveThread();
    inventory_inspect(name, &entry);
    PyEval_RestoreThread(thread);
    return entry_object(name, &entry);
}

static PyObject *listed_file(PyObject *module, PyObject *arguments)
{
    AUTO_DECREF PyObject *name = NULL;
    const char *build_id;
    int content, has_dwarf, has_symtab;
    if (!PyArg_ParseTuple(arguments, "O&zipp", PyUnicode_FSConverter, &name, &build_id, &content,
                          &has_dwarf, &has_symtab))
        return NULL;
    AUTO_FREE Text text = {0};
    append_listed_file(&text, PyBytes_AsString(name), build_id, (Content)content, has_dwarf,
                       has_symtab);
    return text_object(text_string(&text));
}

static PyObject *find_elf_files(PyObject *module, PyObject *root)
{
    AUTO_DECREF PyObject *encoded = NULL;
    if (!PyUnicode_FSConverter(root, (void *)&encoded))
        return NULL;
    const char *name = PyBytes_AsString(encoded);
    CLEANUP(inventory_free) Inventory inventory = {0};
    Progress progress = progress_for(Py_None);
    Error error;
    PyThreadState *thread = PyEval_SaveThread();
    bool done = inventory_take(name, &inventory, &progress, &error);
    PyEval_RestoreThread(thread);
    if (!done)
        return raise_error(&error);
    AUTO_DECREF PyObject *entries = PyList_New(0);
    VEC_EACH (entry, &inventory) {
        if (!entries || !append_new(entries, entry_object(entry->path, entry)))
            return NULL;
    }
    return TAKE(entries);
}

/* The fields of gdbext.store.inventory.Unit, in order. */
static PyObject *unit_object(const References *references, const UnitReferences *unit)
{
    AUTO_DECREF PyObject *sources = PyList_New(0);
    for (size_t i = 0; sources && i < unit->source_count; i++) {
        if (!append_new(sources, path_object(references->sources.items[unit->first_source + i])))
            return NULL;
    }
    return Py_BuildValue("NNNKO", path_object(unit->name), path_object(unit->folder),
                         path_object(unit->dwo_name), (unsigned long long)unit->dwo_id, sources);
}

static PyObject *dwarf_units(PyObject *module, PyObject *arguments)
{
    AUTO_DECREF PyObject *path = NULL;
    AUTO_DECREF PyObject *dwz = NULL;
    int with_sources;
    if (!PyArg_ParseTuple(arguments, "O&O&p", PyUnicode_FSConverter, &path, PyUnicode_FSConverter,
                          &dwz, &with_sources))
        return NULL;
    const char *name = PyBytes_AsString(path), *dwz_name = PyBytes_AsString(dwz);
    CLEANUP(references_free) References references = {0};
    Error error;
    PyThreadState *thread = PyEval_SaveThread();
    bool done = references_read(name, dwz_name, with_sources, &references, &error);
    PyEval_RestoreThread(thread);
    if (!done)
        return raise_error(&error);
    AUTO_DECREF PyObject *units = PyList_New(0);
    VEC_EACH (unit, &references.units) {
        if (!units || !append_new(units, unit_object(&references, unit)))
            return NULL;
    }
    return TAKE(units);
}

static PyObject *split_unit_ids(PyObject *module, PyObject *path)
{
    AUTO_DECREF PyObject *encoded = NULL;
    if (!PyUnicode_FSConverter(path, (void *)&encoded))
        return NULL;
    AUTO_VEC Addresses ids = {0};
    Error error;
    if (!split_export_list(PyBytes_AsString(encoded), &ids, &error))
        return raise_error(&error);
    AUTO_DECREF PyObject *list = PyList_New(0);
    VEC_EACH (id, &ids) {
        if (!list || !append_new(list, PyLong_FromUnsignedLongLong(*id)))
            return NULL;
    }
    return TAKE(list);
}

static PyObject *export_split_units(PyObject *module, PyObject *arguments)
{
    AUTO_DECREF PyObject *path = NULL;
    AUTO_DECREF PyObject *folder = NULL;
    PyObject *ids;
    if (!PyArg_ParseTuple(arguments, "O&O!O&", PyUnicode_FSConverter, &path, &PyList_Type, &ids,
                          PyUnicode_FSConverter, &folder))
        return NULL;
    AUTO_VEC Addresses wanted = {0};
    for (Py_ssize_t i = 0; i < PyList_Size(ids); i++) {
        uint64_t id = PyLong_AsUnsignedLongLong(PyList_GetItem(ids, i));
        if (PyErr_Occurred())
            return NULL;
        if (!VEC_PUSH(&wanted, id))
            return PyErr_NoMemory();
    }
    const char *name = PyBytes_AsString(path), *folder_name = PyBytes_AsString(folder);
    Error error;
    PyThreadState *thread = PyEval_SaveThread();
    bool done = split_export_write(name, &wanted, folder_name, &error);
    PyEval_RestoreThread(thread);
    return done ? Py_BuildValue("") : raise_error(&error);
}

static PyObject *clear_symtab_links(PyObject *module, PyObject *path)
{
    AUTO_DECREF PyObject *encoded = NULL;
    if (!PyUnicode_FSConverter(path, (void *)&encoded))
        return NULL;
    Error error;
    bool done = symtab_links_clear(PyBytes_AsString(encoded), &error);
    return done ? Py_BuildValue("") : raise_error(&error);
}

static PyObject *restore_loaded_bytes(PyObject *module, PyObject *arguments)
{
    AUTO_DECREF PyObject *original = NULL;
    AUTO_DECREF PyObject *copy = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O&", PyUnicode_FSConverter, &original,
                          PyUnicode_FSConverter, &copy))
        return NULL;
    Error error;
    bool done = loaded_bytes_restore(PyBytes_AsString(original), PyBytes_AsString(copy), &error);
    return done ? Py_BuildValue("") : raise_error(&error);
}

static PyObject *unloaded_sections(PyObject *module, PyObject *path)
{
    AUTO_DECREF PyObject *encoded = NULL;
    if (!PyUnicode_FSConverter(path, (void *)&encoded))
        return NULL;
    CLEANUP(arena_free) Arena arena = {0};
    AUTO_VEC SectionSizes sizes = {0};
    Error error;
    if (!inventory_unloaded_sections(PyBytes_AsString(encoded), &arena, &sizes, &error))
        return raise_error(&error);
    AUTO_DECREF PyObject *list = PyList_New(0);
    VEC_EACH (each, &sizes) {
        if (!list || !append_new(list, Py_BuildValue("NK", text_object(each->name),
                                                     (unsigned long long)each->size)))
            return NULL;
    }
    return TAKE(list);
}

static PyObject *same_code(PyObject *module, PyObject *arguments)
{
    AUTO_DECREF PyObject *one = NULL;
    AUTO_DECREF PyObject *other = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O&", PyUnicode_FSConverter, &one, PyUnicode_FSConverter,
                          &other))
        return NULL;
    Error error;
    bool is_same;
    bool done = code_compare(PyBytes_AsString(one), PyBytes_AsString(other), &is_same, &error);
    return done ? PyBool_FromLong(is_same) : raise_error(&error);
}

PyMethodDef inventory_functions[] = {
    {"inspect_elf", inspect_elf, METH_O, NULL},
    {"listed_file", listed_file, METH_VARARGS, NULL},
    {"find_elf_files", find_elf_files, METH_O, NULL},
    {"dwarf_units", dwarf_units, METH_VARARGS, NULL},
    {"split_unit_ids", split_unit_ids, METH_O, NULL},
    {"export_split_units", export_split_units, METH_VARARGS, NULL},
    {"clear_symtab_links", clear_symtab_links, METH_O, NULL},
    {"restore_loaded_bytes", restore_loaded_bytes, METH_VARARGS, NULL},
    {"same_code", same_code, METH_VARARGS, NULL},
    {"unloaded_sections", unloaded_sections, METH_O, NULL},
    {0},
};
