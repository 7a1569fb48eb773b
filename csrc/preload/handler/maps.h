/* What is mapped where, read at the crash and without the loader, whose lock may be held. */
#pragma once

#include "layout/slim_core.h"
#include "preload/handler/module.h"

enum { MAX_MODULES = 1 << 12 };

typedef struct {
    bool from_kernel; /* else /proc is out of reach, and only modules are known */
    bool overflowed;  /* some mappings or modules are left out */
    SlimMapping *mappings;
    size_t mapping_count, mapping_capacity;
    Module *modules;
    size_t module_count, module_capacity;
    size_t tls_module_count, tls_size; /* thread-local storage, of all modules */
    char *paths;
    size_t paths_size, paths_capacity;
    char text[4 * PATH_MAX];
} Maps;

/* Reads /proc/self/maps through the buffer `text`. */
void maps_each_line(char *text, size_t size, void (*visit)(void *, const char *), void *context);
/* Moves `*line` past the range at its start. */
SlimRange maps_parse_range(const char **line);

/* `maps` must be zeroed, but for its storage. */
void maps_load(Maps *maps);
/* These give NULL if there is none. */
const SlimMapping *maps_at_or_above(const Maps *maps, uintptr_t address);
const SlimMapping *maps_mapping(const Maps *maps, uintptr_t address);
Module *maps_module(Maps *maps, uintptr_t address);
Module *maps_program(Maps *maps);
/* The stack that `sp` is in, or has run off. */
const SlimMapping *maps_stack(const Maps *maps, uintptr_t sp);
bool maps_is_past_stack(const Maps *maps, uintptr_t sp, uintptr_t address);
bool maps_allow(const Maps *maps, uintptr_t address, uint32_t flags);
/* The address of a symbol of glibc, shared or static; or 0. */
uintptr_t maps_libc_symbol(Maps *maps, const char *name);
