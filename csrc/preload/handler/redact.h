/* Keeps the command line and the environment out of a slim core. Their place at the top of the main
 * stack is blanked, and each word on a stack that matches a piece of them is overwritten. */
#pragma once

#include "layout/text_pieces.h"
#include "preload/handler/maps.h"

/* Zeroed before use. */
typedef struct {
    SlimRange blanks[2];            /* around the program's path */
    SlimRange stacks[MAX_MAPPINGS]; /* the part of each mapping that is in use as one */
    TextPieces pieces;
} Redactor;

void redactor_add_stack(Redactor *redactor, const Maps *maps, SlimRange stack);
/* Call it once all stacks are added. */
void redactor_prepare(Redactor *redactor, const Maps *maps);
/* `copy` is of the `size` bytes at `address`, which are in one mapping. */
void redact(Redactor *redactor, const Maps *maps, uintptr_t address, uint8_t *copy, size_t size);
