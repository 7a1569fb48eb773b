/* A stopped process that gdb has described. */
#pragma once

#include "binding/binding.h"

#include "dump/dump.h"

/* From a gdbext.reports.live.LiveProcess, which must outlive the dump. Raises on failure. */
Dump *open_live(PyObject *description);
