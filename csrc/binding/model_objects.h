/* From the engine's report to the tuples of gdbext.model, by model/fields.def. */
#pragma once

#include "binding/binding.h"

#include "model/report.h"

/* A new reference to the object for any part of `report`. */
PyObject *model_object(const Report *report, const ModelType *type, const void *value);
