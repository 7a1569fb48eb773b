/* gdb's JIT interface: the ELF images that a process has listed under `__jit_debug_descriptor`.
 * Each gives names, and often lines and unwind rules, for a piece of generated code. */
#pragma once

#include "find/session.h"

typedef struct {
    Range place; /* in the dump */
    bool is_opened;
    Binary *binary; /* NULL if it is damaged */
} JitImage;

typedef struct {
    uint64_t start, end;
    size_t image;
} JitCode;

/* Zeroed, it is empty. */
typedef struct {
    VEC(JitImage) images;
    VEC(JitCode) code; /* sorted */
    size_t sections_seen;
    uint64_t bytes_opened;
    bool is_read;
    bool is_cut; /* a list is damaged, not all in the dump, or past a limit */
} JitRegistry;

/* Adds the images of the descriptor at this address. */
void jit_registry_add(JitRegistry *registry, Dump *dump, uint64_t descriptor);
/* The image with the code at `address`, or NULL. Its offsets are addresses. */
Binary *jit_registry_find(JitRegistry *registry, Dump *dump, Session *session, uint64_t address);
void jit_registry_free(JitRegistry *registry);
