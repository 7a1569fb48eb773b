/* The note in which a slim core says what its memory cannot: the modules, stand-ins for system
 * libraries, and what was wrong with the dump that it was made from. docs/sending.md has the
 * layout. */
#pragma once

#include "base/text.h"
#include "dump/dump.h"

enum { SLIM_NOTE_TYPE = 0x6d696c73, SLIM_NOTE_VERSION = 1 };

/* `stand_ins` has one for each module, empty for most. */
void slim_note_write(const Dump *dump, const Text *stand_ins, bool with_environment, Text *note);
/* Takes the place of find_modules for a core that has dump->slim_note. */
MUST_USE bool slim_note_read(Dump *dump, Error *error);

/* What the dump lacks or, if it is whole, what the one that it was slimmed from did. */
Shortfall dump_shortfall(const Dump *dump);
