/* From a path to a Dump: tells the formats apart and hands over to their readers. */
#pragma once

#include "base/text.h"
#include "dump/dump.h"

/* Recognises the format by content. `-` is standard input. An archive stands for the only dump
 * in it, and ARCHIVE/MEMBER for that member. */
Dump *dump_open(const char *path, Progress *progress, Error *error);
/* For a caller that reads every dump of an archive. If standard input is an archive, the result is
 * NULL without an error, and `*archive` is the descriptor of a file that holds it. */
Dump *dump_open_standard_input(Progress *progress, int *archive, Error *error);
/* Puts a dump's path in front of the message that opening or reading it gave. Returns false. */
bool fail_about_dump(const char *path, Error *error);
/* All of a saved report, whose size was checked when it was recognised. */
void dump_content(const Dump *dump, Text *content);
/* dump_open's two steps, for callers that take trace files too. */
Dump *dump_open_bytes(const char *path, Progress *progress, Error *error);
MUST_USE bool dump_recognise(Dump *dump, Error *error);
bool dump_is_trace(Dump *dump);
/* For files that are read whole. Keeps little of a stream, and decodes little past the limit. */
bool dump_size_is_within(Dump *dump, uint64_t limit);
