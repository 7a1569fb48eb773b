/* Recognises copies of the command line and the environment. The loader spills vector registers
 * that have held pieces of them onto the stack, and programs copy them there. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PIECE_BITS = 17,
    /* Not zero: a return address that an argument has overwritten must still look overwritten. */
    PIECE_FILLER = 'x',
    AT_RANDOM_SIZE = 16, /* these bytes lie just below the strings, and are a secret themselves */
};

/* A hash set of eight bytes in a row. Zeroed, it is empty. */
typedef struct {
    uint64_t slots[1 << PIECE_BITS];
    size_t count;
} TextPieces;

/* Passes over what might be a pointer. False once the set is full. */
bool text_pieces_add(TextPieces *pieces, uint64_t piece);
bool text_pieces_has(const TextPieces *pieces, uint64_t piece);
