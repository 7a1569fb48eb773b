/* From any dump to a slim core: one that gives the same report and holds little else.
 *
 * The report is built while each read of memory and each question to a file is logged. So what an
 * analysis needs is kept without this code knowing of it; a search only has to use dump_peek for
 * what it passes over. The same dump and files always give the same bytes. */
#pragma once

#include "model/analysis.h"

/* Writes it to `fd`, compressed with zstd. Empties the session of the builds that it has met. */
MUST_USE bool slim_dump(Dump *dump, Session *session, bool with_environment, int fd,
                        Progress *progress, Error *error);
/* The same as a plain file with a mark; see SLIM_PROCESS_COMMAND. */
MUST_USE bool slim_for_handler(Dump *dump, Session *session, int fd, Progress *progress,
                               Error *error);
