/* Keeps the command line and the environment out of a slim core. Their place at the top of the main
 * stack is blanked, and each word further down that matches a piece of them is overwritten. */
#pragma once

#include "format/text_pieces.h"
#include "runtime/handler/maps.h"

/* Zeroed before use. */
typedef struct {
    SlimRange blanks[2]; /* around the program's path */
    SlimRange searched;
    TextPieces pieces;
} Redactor;

void redactor_prepare(Redactor *redactor, const Maps *maps);
/* `copy` is of the `size` bytes at `address`. */
void redact(Redactor *redactor, uintptr_t address, uint8_t *copy, size_t size);
