/* gdb finds libraries only through the loader's link map, and a minidump has none. */
#pragma once

#include "process/process.h"

/* Memory that the process never had. */
typedef struct {
    Range place;
    Text bytes; /* for the start of it */
} MadeMemory;

enum { MADE_PARTS = 2 };

/* Makes a list below the lowest address that a process can map, and the program's DT_DEBUG entry
 * that leads to it; or neither, without the program's file. False when memory runs out. */
bool make_link_map(Process *process, MadeMemory parts[MADE_PARTS]);
