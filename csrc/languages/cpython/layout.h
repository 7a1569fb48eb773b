/* Where one build of CPython keeps the fields of its structures. */
#pragma once

#include "dump/dump.h"

enum { NONE = INT32_MIN }; /* the build has no such field */

typedef enum {
#define FIELD(name, ...) PY_##name,
#define SAID(name, ...)
#include "languages/cpython/layout_table.h"
#undef FIELD
#undef SAID
    PY_FIELD_COUNT
} Field;

typedef struct {
    int32_t of[PY_FIELD_COUNT];
} Layout;

/* False for a build that the table lacks. */
bool layout_for(unsigned minor, bool free_threaded, Layout *layout);
/* Prefers what the interpreter says of itself in the _Py_DebugOffsets at `runtime`. False if that
 * is missing or absurd. */
bool layout_adopt_published(Layout *layout, Dump *dump, uint64_t runtime);
