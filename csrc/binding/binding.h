/* What the files of the Python binding share. Each file exports one table of functions. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/progress.h"
#include "base/vec.h"

static inline void release_object_at(PyObject **object)
{
    Py_XDECREF(*object);
}
#define AUTO_DECREF CLEANUP(release_object_at)

/* Raises the matching class of gdbext.errors, unless a cancel left its own. Returns NULL. */
PyObject *raise_error(const Error *error);

/* New references; NULL gives None. Paths keep undecodable bytes the way os.fsdecode does, and text
 * shows them as \x escapes. */
PyObject *path_object(const char *path);
PyObject *text_object(const char *text);
PyObject *name_object(const char *name); /* like a path, but as UTF-8 in any locale */

PyObject *address_object(uint64_t address); /* a hex string */
/* A tuple of what `convert` makes of each string. */
PyObject *strings_object(const Strings *strings, PyObject *(*convert)(const char *));

/* A str as bytes of UTF-8 in any locale, with the bytes that path_object could not decode. */
PyObject *utf8_of(PyObject *string);
/* These copy a str, bytes or path into the arena; None gives NULL. False after an exception. */
bool copy_string(PyObject *object, Arena *arena, const char **copy);
bool copy_strings(PyObject *sequence, Arena *arena, Strings *copies);

/* Appends a new reference, which may be NULL after a failure, and releases it. */
bool append_new(PyObject *list, PyObject *item);

/* Progress for work done without the GIL: it cancels on Ctrl-C and calls
 * callback(activity, done, total), unless that is None. */
Progress progress_for(PyObject *callback);
