/* Joins what the interpreter says to the report's threads. */
#pragma once

#include "report/report.h"

/* Sets report->python and each thread's `python`, and marks the interpreter's frames. */
MUST_USE bool find_python(Report *report, Error *error);
/* Call after judge_completeness. */
void judge_python(Report *report);

/* Where a Python frame stands among a thread's native frames: just before frames[index], in that
 * turn of its cycle. The index is UNPLACED if that is unknown. */
typedef struct {
    ptrdiff_t index;
    uint32_t turn;
} Position;

/* For a thread's Python frames, in their order; `cursor` starts at 0. */
Position position_of(const Frames *frames, const PythonFrame *frame, size_t *cursor);

/* For the fingerprint, Python frames are put among the native ones and then taken out again.
 * gdbext.python_frames does the same for a saved report. */
MUST_USE bool merge_python_frames(Report *report, Error *error);
void unmerge_python_frames(Report *report);
