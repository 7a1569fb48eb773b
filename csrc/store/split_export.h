/* Turns the units of a .dwo or a .dwp into files for a symbol store: one .dwo for each unit, with
 * its DWO id as its build ID, so that a debuginfod server indexes it like any debug file. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

/* Appends the DWO ids of the units in the file. One that cannot be read has none. */
MUST_USE bool split_export_list(const char *path, Addresses *ids, Error *error);

/* Writes each unit in `wanted` to `folder`, named by its id in 16 hex digits. */
MUST_USE bool split_export_write(const char *path, const Addresses *wanted, const char *folder,
                                 Error *error);
