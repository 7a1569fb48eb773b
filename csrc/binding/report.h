/* The dumps that Python names. */
#pragma once

#include "binding/session.h"

/* `source` is a path, or what open_live takes. Raises on failure. */
Dump *open_source(PyObject *source, Progress *progress);
/* Like raise_error, with the path in front of the message. */
PyObject *raise_about(const char *path, const Error *error);
