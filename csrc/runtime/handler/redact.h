/* Keeps the command line and the environment out of a slim core. Their place at the top of the main
 * stack is blanked. But the loader spills vector registers that have held pieces of them further
 * down, and programs copy them there, so each word that matches a piece is overwritten too. */
#pragma once

#include "runtime/handler/maps.h"

enum { PIECE_BITS = 17 };

/* Zeroed before use. */
typedef struct {
    SlimRange blanks[2]; /* around the program's path */
    SlimRange searched;
    uint64_t pieces[1 << PIECE_BITS]; /* a hash set of each eight bytes in a row */
    size_t piece_count;
} Redactor;

void redactor_prepare(Redactor *redactor, const Maps *maps);
/* `copy` is of the `size` bytes at `address`. */
void redact(Redactor *redactor, uintptr_t address, uint8_t *copy, size_t size);
