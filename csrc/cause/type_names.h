/* The names of C++ types, by their std::type_info. They are constants, which a core leaves out, so
 * those of a library whose file is missing have to be told in other ways. */
#pragma once

#include "model/report.h"

/* Mangled; empty if it cannot be told. */
const char *type_name_at(Process *process, uint64_t type, Arena *arena);
/* The name of the type_info's own class, such as "N10__cxxabiv120__si_class_type_infoE". */
const char *type_sort_at(Process *process, uint64_t type, Arena *arena);
/* The mangled type that the missing C++ library was called to throw, or NULL. */
const char *type_thrown_within(const Frames *frames, Arena *arena);
