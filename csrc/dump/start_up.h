/* The command line and environment that a process started with. */
#pragma once

#include "dump/dump.h"

/* Both stay empty if the dump lacks the top of the main stack. */
void read_start_up(Dump *dump, Strings *arguments, Strings *environment);
/* The address of the list of variables that the kernel made, or 0. */
uint64_t find_first_environment(Dump *dump);
