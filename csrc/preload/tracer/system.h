/* Quiet sections, memory and settings. */
#pragma once

#include "preload/tracer/tracer.h"

typedef struct {
    uint64_t signals;
    Thread *thread;
    int error;
} Quiet;
/* Within a quiet section the hooks do nothing, as the program may have replaced any function of
 * libc with an instrumented one. errno is kept. Sections do not nest. */
extern THREAD_LOCAL bool gdbext_is_quiet;
Quiet gdbext_begin_quiet(void);
void gdbext_end_quiet(const Quiet *quiet);
#define QUIET __attribute__((cleanup(gdbext_end_quiet)))
void *gdbext_map(size_t size); /* zeroed, or NULL */
void *gdbext_map_file(int fd, uint64_t offset, size_t size);

typedef struct {
    uint32_t ring_calls;
    uint64_t max_paths, max_spans;
    char trace_path[PATH_MAX]; /* empty if the run is not recorded */
} Settings;
const Settings *gdbext_settings(void); /* NULL until libc has the environment */
uint32_t gdbext_own_tid(void);
