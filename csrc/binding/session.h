/* The engine's objects as the binding receives and returns them. */
#pragma once

#include "binding/binding.h"

#include "report/report.h"

typedef struct {
    Session session;
    Noise noise;
} OpenSession;

/* A converter for "O&": from what open_session returned to an OpenSession pointer. */
int session_argument(PyObject *capsule, void *session);
/* From a gdbext.noise.Noise. */
bool copy_noise(PyObject *object, Arena *arena, Noise *noise);

/* `source` is a path or a gdbext.reports.live.LiveProcess, which must outlive the dump. Raises on
 * failure.
 */
Dump *open_source(PyObject *source, Progress *progress);
Dump *open_live(PyObject *description);
/* Like raise_error, with the path in front of the message. */
PyObject *raise_about(const char *path, const Error *error);
