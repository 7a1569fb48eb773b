/* Writes a file in the format of pieces/format.h. */
#pragma once

#include "base/reader.h"
#include "base/vec.h"
#include "pieces/format.h"

/* Zeroed, it is empty. The caller fills in what the header says of the build. */
typedef struct {
    PiecesHeader header;
    VEC(PiecePart) parts;
    VEC(PieceBlock) blocks;
    VEC(void *) packed; /* for each block */
    struct ZSTD_CCtx_s *encoder;
} PiecesFile;

/* The blocks of a part come one after another, and the outlines first. */
void pieces_file_add(PiecesFile *file, PartKind kind, size_t section, uint64_t key, Reader content);
MUST_USE bool pieces_file_write(PiecesFile *file, const char *path, Error *error);
void pieces_file_free(PiecesFile *file);
