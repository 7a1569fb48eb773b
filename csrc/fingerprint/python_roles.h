/* Tells CPython's own frames, native and Python, from the program's. */
#pragma once

#include "fingerprint/roles.h"

/* The module of a Frame that stands for a Python frame; its offset is the line. */
#define PYTHON_MODULE "<python>"

Frame frame_for_python(const char *function, const char *file, uint32_t line);
bool stands_for_python(const Frame *frame);
/* The standard library is machinery. */
Role python_role(const Frame *frame, const Noise *noise);

/* Whether it is in an interpreter, libpython or a module of the standard library. */
bool in_python_installation(const Frame *frame);
/* Gives ROLE_INTERPRETER to the native frames that deserve it. */
void mark_interpreter(Frames *frames);
/* Does that too, and gives the Python frames their roles and the form in which they are hashed.
 * False when memory runs out. */
bool prepare_python_frames(Frames *frames, const Noise *noise, Arena *arena);
