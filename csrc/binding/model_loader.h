/* From the tuples of gdbext.model to the engine's report, by model/fields.def. */
#pragma once

#include "binding/binding.h"

#include "model/report.h"

/* Fills in a zeroed report. Call report_free whatever this returns. False after an exception. */
MUST_USE bool load_report(PyObject *object, Report *report);
/* Likewise, but gives it only this thread. */
MUST_USE bool load_thread(PyObject *object, Report *report);
/* For a frame whose module is in no list. 0 when memory runs out. */
ModuleIndex add_unlisted_module(Report *report, ModuleReport module);
