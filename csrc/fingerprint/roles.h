/* Tells a program's own code from the machinery around it. */
#pragma once

#include "fingerprint/rules.h"
#include "model/report.h"

/* A team's additions to the built-in rules, as shell patterns. Functions are matched by their plain
 * names, files by any trailing part of their paths, and modules by their base names. A pattern
 * that starts with `!` exempts what it matches. */
typedef struct {
    Strings functions, files, modules;
} Patterns;

typedef struct {
    Patterns machinery, shared;
} Noise;

/* Never ROLE_HANDLER, which depends on the rest of the stack. */
Role role_of(const Frame *frame, const ModuleReport *module, const Noise *noise);
/* Corrects the roles at the top of a crashed stack by what one frame alone does not show: the
 * insides of a statically linked runtime, other people's packages, and helpers that fail on behalf
 * of their callers. */
void refine_roles(Frames *frames, const ModuleReports *modules, Kind kind, const Noise *noise,
                  Rules rules);
/* Whether it is in the C library, the loader, or a library that the distribution installed. */
bool in_system_library(const Frame *frame, const ModuleReports *modules);
bool is_system_module(const Module *module);
void noise_free(Noise *noise);
