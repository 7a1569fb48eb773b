/* Which module holds an address, and which modules dlclose has taken away. */
#pragma once

#include "preload/tracer/tracer.h"

typedef struct {
    uint64_t start, end;
    const uint8_t *build_id;
    uint8_t build_id_size;
    const char *name; /* as the loader has it: empty for the program, and perhaps relative */
} LoadedModule;
bool gdbext_module_at(uint64_t address, LoadedModule *module);
void gdbext_module_path(const LoadedModule *module, char *path, size_t size);
