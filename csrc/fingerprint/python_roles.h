/* Tells CPython's own frames, native and Python, from the program's. */
#pragma once

#include "model/report.h"

/* The standard library is machinery, and a distribution's packages are shared. */
Role role_of_python_file(const char *file);
/* With braces: a plain name would take `<module>` and `<locals>` for template arguments. */
void append_python_name(Text *text, const char *function);

/* Whether a module is an interpreter, libpython or part of the standard library. */
bool in_python_installation(const char *name, const char *path);
/* Gives ROLE_INTERPRETER to the native frames that deserve it. */
void mark_interpreter(Frames *frames, const ModuleReports *modules);
/* Gives a Python frame the function and file by which it is hashed. */
void put_in_hashed_form(Frame *frame, Arena *arena);
/* Whether asyncio's loop is running, and is not in a Python function of the program. */
bool is_in_event_loop(const Frames *frames);
