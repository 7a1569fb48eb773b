/* A module's dynamic section, as the dump has it. */
#pragma once

#include "dump/dump.h"

/* The value of a tag, or 0. Reads, and so keeps in a slim core, the section up to that tag. */
uint64_t dynamic_value(Dump *dump, const Module *module, uint64_t tag);
/* The same for the section at an address, keeping nothing. */
uint64_t peek_dynamic_value(Dump *dump, uint64_t section, uint64_t tag);
/* For a tag whose value is an address. */
uint64_t dynamic_address(Dump *dump, const Module *module, uint64_t tag);
