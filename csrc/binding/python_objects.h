/* Builds the objects of gdbext.model that describe a Python process. */
#pragma once

#include "binding/session.h"

/* Takes over `object`, a model.Report or NULL, and returns it with the `python` fields set. */
PyObject *with_python(PyObject *object, const Report *report, const Noise *noise);
