#include "languages/cpython/layout.h"

enum { COLUMNS_MAX = 32, OFFSET_MAX = 1 << 24 };

static const int32_t MEASURED[PY_FIELD_COUNT][COLUMNS_MAX] = {
#define FIELD(name, ...) [PY_##name] = {__VA_ARGS__},
#define SAID(name, ...)
#include "languages/cpython/layout_table.h"
#undef FIELD
#undef SAID
};

/* Positions in _Py_DebugOffsets; 0 for a field that it never has. */
static const int32_t PUBLISHED_AT[PY_FIELD_COUNT][COLUMNS_MAX] = {
#define FIELD(name, ...)
#define SAID(name, ...) [PY_##name] = {__VA_ARGS__},
#include "languages/cpython/layout_table.h"
#undef FIELD
#undef SAID
};

static int column_of(int32_t minor, int32_t free_threaded)
{
    for (int i = 0; i < COLUMNS_MAX && MEASURED[PY_MINOR_VERSION][i]; i++) {
        if (MEASURED[PY_MINOR_VERSION][i] == minor &&
            MEASURED[PY_FREE_THREADED][i] == free_threaded)
            return i;
    }
    return -1;
}

bool layout_for(unsigned minor, bool free_threaded, Layout *layout)
{
    int column = column_of((int32_t)minor, free_threaded);
    for (int field = 0; column >= 0 && field < PY_FIELD_COUNT; field++)
        layout->of[field] = MEASURED[field][column];
    return column >= 0;
}

bool layout_adopt_published(Layout *layout, Dump *dump, uint64_t runtime)
{
    int column = column_of(layout->of[PY_MINOR_VERSION], layout->of[PY_FREE_THREADED]);
    for (int field = 0; field < PY_FIELD_COUNT; field++) {
        int32_t position = PUBLISHED_AT[field][column];
        uint64_t offset;
        if (position <= 0 || layout->of[field] == NONE)
            continue;
        if (!dump_read_uint(dump, runtime + (uint64_t)position, 8, &offset) || offset > OFFSET_MAX)
            return false;
        layout->of[field] = (int32_t)offset;
    }
    return true;
}
