#pragma once

#include "dump/dump.h"

/* Adds what the notes say of threads, the signal and mapped files. `*used` is where the last whole
 * one ends. */
MUST_USE bool core_parse_notes(Dump *dump, Reader notes, size_t *used, Error *error);
