/* A bug's identity. docs/fingerprints.md explains the rules. */
#pragma once

#include "fingerprint/roles.h"

/* Users store ids. Raise this whenever a crash would get another. */
enum { FINGERPRINT_VERSION = 3 };
/* Of the lines that are hashed. Raising it would give every crash another id. */
enum { INPUTS_VERSION = 1 };
enum { FINGERPRINT_BYTES = 8 };

typedef struct {
    Kind kind;
    const char *message, *program; /* may be NULL */
    /* The crashed thread's frames, with their roles; for a deadlock, each thread's in the cycle. */
    Frames *stacks;
    size_t stack_count;
    const ModuleReports *modules;
    const Noise *noise;
    Rules rules;
    const Wait *waits; /* of those threads, in any order */
    size_t wait_count;
} Evidence;

/* Also refines the roles in the stacks. False when memory runs out. Free `inputs` either way. */
MUST_USE bool fingerprint_compute(const Evidence *evidence, Arena *arena, Fingerprint *fingerprint);
