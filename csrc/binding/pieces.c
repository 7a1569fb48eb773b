/* A store's files of pieces. */
#include "binding/binding.h"

#include "dwarf/answers.h"
#include "pieces/format.h"
#include "store/pieces_export.h"

static PyObject *export_pieces(PyObject *module, PyObject *paths)
{
    CLEANUP(arena_free) Arena arena = {0};
    AUTO_VEC Strings names = {0};
    if (!copy_strings(paths, &arena, &names))
        return NULL;
    if (names.count != 4)
        return PyErr_Format(PyExc_TypeError, "export_pieces takes four paths");
    Error error;
    PyThreadState *thread = PyEval_SaveThread();
    bool done =
        pieces_export(names.items[0], names.items[1], names.items[2], names.items[3], &error);
    PyEval_RestoreThread(thread);
    return done ? Py_BuildValue("") : raise_error(&error);
}

/* The fields of gdbext.store.pieces.Header, in order. */
static PyObject *pieces_header(PyObject *module, PyObject *arguments)
{
    const char *bytes;
    Py_ssize_t size;
    PiecesHeader header;
    if (!PyArg_ParseTuple(arguments, "y#", &bytes, &size))
        return NULL;
    if ((size_t)size < sizeof header || memcmp(bytes, PIECES_MAGIC, sizeof header.magic) != 0)
        Py_RETURN_NONE;
    memcpy(&header, bytes, sizeof header);
    long long age = header.version == PIECES_VERSION
                        ? (long long)header.answers_version - ANSWERS_VERSION
                        : (long long)header.version - PIECES_VERSION;
    return Py_BuildValue("LKKK", age, (unsigned long long)header.size,
                         (unsigned long long)header.debug_size,
                         (unsigned long long)header.code_size);
}

static PyObject *are_sound(PyObject *module, PyObject *arguments)
{
    AUTO_DECREF PyObject *path = NULL;
    const char *build_id;
    if (!PyArg_ParseTuple(arguments, "O&s", PyUnicode_FSConverter, &path, &build_id))
        return NULL;
    const char *name = PyBytes_AsString(path);
    PyThreadState *thread = PyEval_SaveThread();
    bool is_sound = pieces_are_sound(name, build_id);
    PyEval_RestoreThread(thread);
    return PyBool_FromLong(is_sound);
}

PyMethodDef pieces_functions[] = {
    {"export_pieces", export_pieces, METH_VARARGS, NULL},
    {"pieces_header", pieces_header, METH_VARARGS, NULL},
    {"pieces_are_sound", are_sound, METH_VARARGS, NULL},
    {0},
};
