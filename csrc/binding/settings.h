#pragma once

#include "binding/binding.h"

#include "fingerprint/roles.h"

/* Plain tuples in the shape of gdbext.noise.Noise. */
PyObject *noise_object(const Noise *noise);
