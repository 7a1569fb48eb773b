/* Allocators other than glibc's. */
#pragma once

#include "process/process.h"

/* The name of one that the process has, as a library or in its program; or NULL. */
const char *other_allocator(Process *process);
