/* The parts of a log that its crashes' reports are made from, so that the rest need not be sent. */
#pragma once

#include "dump/dump.h"

/* Gets one crash's lines, with a few before them. Crashes whose lines are mixed come together. */
typedef bool ExcerptTaker(void *context, const char *bytes, size_t size);

/* Reads the log again, so a piped one needs `keeps_input`. If `take` fails, so does this. */
MUST_USE bool take_log_excerpts(Dump *dump, ExcerptTaker *take, void *context, Error *error);
