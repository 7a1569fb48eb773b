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
