#include "layout/text_pieces.h"

enum { MAX_PIECES = 3 << (PIECE_BITS - 2) };

/* A pointer never has printable characters in both its first and last byte. */
static bool is_text(uint64_t piece)
{
    return piece >> 56 && piece & 0xff;
}

static size_t slot_of(const TextPieces *pieces, uint64_t piece)
{
    size_t index = piece * UINT64_C(0x9e3779b97f4a7c15) >> (64 - PIECE_BITS);
    while (pieces->slots[index] && pieces->slots[index] != piece)
        index = (index + 1) % (1 << PIECE_BITS);
    return index;
}

bool text_pieces_add(TextPieces *pieces, uint64_t piece)
{
    if (pieces->count == MAX_PIECES)
        return false;
    if (is_text(piece) && !text_pieces_has(pieces, piece)) {
        pieces->slots[slot_of(pieces, piece)] = piece;
        pieces->count++;
    }
    return true;
}

bool text_pieces_has(const TextPieces *pieces, uint64_t piece)
{
    return is_text(piece) && pieces->slots[slot_of(pieces, piece)];
}
