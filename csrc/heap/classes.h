/* The C++ class of a block, by the vtable that its first word points to. */
#pragma once

#include "process/process.h"

typedef struct {
    Process *process;
    Arena *arena; /* gets the names */
    Map vtables;  /* the symbols of each module that was asked for them */
} Classes;

/* NULL unless `first_word` points to where a whole object's vtable starts. */
const char *class_of(Classes *classes, uint64_t first_word);
void classes_free(Classes *classes);
