/* The dumps and the ELF files of an archive, for gdbext.archives. */
#include "binding/report.h"

#include "archive/unpacked.h"
#include "dump/members.h"
#include "io/stream.h"
#include "settings/environment.h"

static const char MEMBERS[] = "gdbext.members", UNPACKED[] = "gdbext.unpacked";

typedef struct {
    Input input;
    Progress progress;
    Members *members;
} Reading;

static void free_reading_at(Reading **reading)
{
    if (!*reading)
        return;
    members_close((*reading)->members);
    input_close(&(*reading)->input);
    free(*reading);
}

static void destroy_reading(PyObject *capsule)
{
    free_reading_at(&(Reading *){PyCapsule_GetPointer(capsule, MEMBERS)});
}

/* A file that cannot be read counts as no archive; reading it as a dump gives the reason. */
static bool open_if_archive(Reading *reading, const char *path)
{
    Error ignored;
    if (!input_open(&reading->input, path, &reading->progress, &ignored))
        return false;
    CLEANUP(close_stream_at) Stream *stream = stream_open(&reading->input, &ignored);
    uint8_t head[ARCHIVE_HEAD];
    size_t size;
    return stream && stream_read(stream, head, sizeof head, &size, &ignored) &&
           may_hold_dumps(head, size);
}

static PyObject *open_members(PyObject *module, PyObject *path)
{
    AUTO_DECREF PyObject *encoded = NULL;
    if (!PyUnicode_FSConverter(path, (void *)&encoded))
        return NULL;
    const char *name = PyBytes_AsString(encoded);
    CLEANUP(free_reading_at) Reading *reading = allocated(calloc(1, sizeof *reading));
    if (!reading)
        return PyErr_NoMemory();
    reading->progress = progress_for(Py_None);
    Error error = {0};
    PyThreadState *state = PyEval_SaveThread();
    bool is_archive = open_if_archive(reading, name);
    reading->members = is_archive ? members_open(&reading->input, &error) : NULL;
    PyEval_RestoreThread(state);
    if (!reading->members)
        return is_archive || PyErr_Occurred() ? raise_about(name, &error) : Py_BuildValue("");
    PyObject *capsule = PyCapsule_New(reading, MEMBERS, destroy_reading);
    reading = capsule ? NULL : reading;
    return capsule;
}

static PyObject *next_member(PyObject *module, PyObject *arguments)
{
    PyObject *capsule, *callback;
    if (!PyArg_ParseTuple(arguments, "OO", &capsule, &callback))
        return NULL;
    Reading *reading = PyCapsule_GetPointer(capsule, MEMBERS);
    if (!reading)
        return NULL;
    uint64_t next_update_ms = reading->progress.next_update_ms;
    reading->progress = progress_for(callback);
    reading->progress.next_update_ms = next_update_ms;
    Candidate candidate;
    Error error = {0};
    PyThreadState *state = PyEval_SaveThread();
    bool done = members_next(reading->members, (MemberChoice){0}, &candidate, &error);
    PyEval_RestoreThread(state);
    AUTO_CLOSE int fd = candidate.fd;
    if (!done || attempt_failed())
        return raise_error(&error);
    return Py_BuildValue("NiNN", path_object(candidate.name), take_descriptor(&fd),
                         PyBool_FromLong(candidate.is_dump),
                         PyBool_FromLong(members_have_symbols(reading->members)));
}

static PyObject *archive_part(PyObject *module, PyObject *path)
{
    AUTO_DECREF PyObject *encoded = NULL;
    if (!PyUnicode_FSConverter(path, (void *)&encoded))
        return NULL;
    const char *name = PyBytes_AsString(encoded);
    return PyUnicode_DecodeFSDefaultAndSize(name, (Py_ssize_t)archive_part_of(name));
}

static void destroy_unpacked(PyObject *capsule)
{
    unpacked_close(PyCapsule_GetPointer(capsule, UNPACKED));
}

static PyObject *unpack_elf_files(PyObject *module, PyObject *arguments)
{
    AUTO_DECREF PyObject *encoded = NULL;
    PyObject *callback;
    if (!PyArg_ParseTuple(arguments, "O&O", PyUnicode_FSConverter, &encoded, &callback))
        return NULL;
    const char *path = PyBytes_AsString(encoded), *caches, *downloads;
    CLEANUP(arena_free) Arena arena = {0};
    CLEANUP(close_unpacked_at) Unpacked *unpacked = NULL;
    Progress progress = progress_for(callback);
    Error error = {0};
    if (!find_caches(&arena, &caches, &downloads, &error))
        return raise_error(&error);
    const char *cache = archive_cache_in(caches, &arena);
    PyThreadState *state = PyEval_SaveThread();
    bool done = unpacked_open(path, -1, cache, &progress, &unpacked, &error);
    PyEval_RestoreThread(state);
    if (!unpacked)
        return done ? Py_BuildValue("") : raise_error(&error);
    AUTO_DECREF PyObject *files = PyList_New(0);
    VEC_EACH (file, &unpacked->files) {
        if (!file->is_link &&
            (!files || !append_new(files, Py_BuildValue("NN", path_object(file->name),
                                                        path_object(file->blob->path)))))
            return NULL;
    }
    PyObject *capsule = files ? PyCapsule_New(unpacked, UNPACKED, destroy_unpacked) : NULL;
    unpacked = capsule ? NULL : unpacked;
    return capsule ? Py_BuildValue("NO", capsule, files) : NULL;
}

PyMethodDef archive_functions[] = {
    {"open_members", open_members, METH_O, NULL},
    {"next_member", next_member, METH_VARARGS, NULL},
    {"archive_part", archive_part, METH_O, NULL},
    {"unpack_elf_files", unpack_elf_files, METH_VARARGS, NULL},
    {0},
};
