/* Works out a build's table of answers, with the code that answers a report. */
#pragma once

#include "find/binary.h"
#include "store/pieces_file.h"

/* Adds nothing for a build whose answers need other files, or lie in Go's own table. Damage is
 * noted in the binary's files. */
void export_answers(Binary *binary, PiecesFile *file);
