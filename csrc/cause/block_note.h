/* A slim core has the heap's verdict in its note, instead of the heap. */
#pragma once

#include "base/reader.h"
#include "base/text.h"
#include "model/report.h"

/* Adds nothing if there is no verdict. */
void block_write(const BlockReport *block, Text *note);
/* A verdict in words that this version lacks is passed over. */
BlockReport block_read(Reader note, Arena *arena);
