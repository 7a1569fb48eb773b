#include "binding/live.h"

#include "arch/processors.h"
#include "dump/live.h"

static size_t read_memory(void *callback, uint64_t address, void *buffer, size_t size)
{
    PyGILState_STATE state = PyGILState_Ensure();
    size_t got = 0;
    if (!PyErr_Occurred()) {
        AUTO_DECREF PyObject *bytes =
            PyObject_CallFunction(callback, "Kn", (unsigned long long)address, (Py_ssize_t)size);
        const char *content = bytes ? PyBytes_AsString(bytes) : NULL;
        got = content ? min_u64(size, (size_t)PyBytes_Size(bytes)) : 0;
        if (got)
            memcpy(buffer, content, got);
    }
    PyGILState_Release(state);
    return got;
}

static bool add_thread(Dump *dump, PyObject *description)
{
    Thread thread = {0};
    PyObject *values;
    const char *name, *link;
    if (!PyArg_Parse(description, "(iKO!KLyy)", &thread.tid, &thread.registers.pc, &PyList_Type,
                     &values, &thread.thread_pointer, &thread.syscall, &name, &link))
        return false;
    thread.thread_pointer -= thread.thread_pointer ? dump->arch->thread_pointer_bias : 0;
    snprintf(thread.note.name, sizeof thread.note.name, "%s", name);
    thread_note_set_descriptor(&thread.note, link);
    for (unsigned i = 0; i < dump->arch->register_count; i++) {
        PyObject *value = PyList_GetItem(values, i);
        if (!value)
            return false;
        register_set(&thread.registers, i, PyLong_AsUnsignedLongLongMask(value));
    }
    return VEC_PUSH(&dump->threads, thread) || PyErr_NoMemory();
}

static bool add_region(Dump *dump, PyObject *description)
{
    Mapping mapping;
    PyObject *path;
    const char *access;
    if (!PyArg_Parse(description, "(KKsKO)", &mapping.start, &mapping.end, &access,
                     &mapping.file_offset, &path) ||
        !copy_string(path, &dump->arena, &mapping.path))
        return false;
    Segment segment = {mapping.start, mapping.end,
                       .flags = (strchr(access, 'r') ? PF_R : 0) |
                                (strchr(access, 'w') ? PF_W : 0) |
                                (strchr(access, 'x') ? PF_X : 0)};
    return (VEC_PUSH(&dump->segments, segment) &&
            (!mapping.path || VEC_PUSH(&dump->mappings, mapping))) ||
           PyErr_NoMemory();
}

Dump *open_live(PyObject *description)
{
    Error error = {0};
    CLEANUP(close_dump_at) Dump *dump = dump_create(&error);
    int machine, word;
    const char *siginfo, *auxv;
    Py_ssize_t siginfo_size, auxv_size;
    PyObject *threads, *regions, *reader;
    if (!dump || !PyArg_Parse(description, "(iiiy#y#O!O!O)", &machine, &word, &dump->pid, &siginfo,
                              &siginfo_size, &auxv, &auxv_size, &PyList_Type, &threads,
                              &PyList_Type, &regions, &reader)) {
        raise_error(&error);
        return NULL;
    }
    dump->arch = arch_for((uint16_t)machine, (unsigned)word);
    if (!dump->arch || !PyList_Size(threads)) {
        PyErr_SetString(PyExc_ValueError, "a live process needs a known processor and a thread");
        return NULL;
    }
    dump->auxv = reader_over(arena_copy(&dump->arena, auxv, (size_t)auxv_size), (size_t)auxv_size);
    parse_siginfo(dump->arch, reader_over(siginfo, (size_t)siginfo_size), &dump->signal);
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < PyList_Size(threads); i++)
        ok = add_thread(dump, PyList_GetItem(threads, i));
    for (Py_ssize_t i = 0; ok && i < PyList_Size(regions); i++)
        ok = add_region(dump, PyList_GetItem(regions, i));
    if (ok && live_finish(dump, read_memory, reader, &error) && !PyErr_Occurred())
        return TAKE(dump);
    raise_error(&error);
    return NULL;
}
