/* What the heap says of a block, in words. */
#pragma once

#include "model/report.h"
#include "render/terminal.h"

/* As in 512 B, 1.5 KiB and 84.3 TiB. */
Grouped in_units(uint64_t bytes);

/* Folded to `width`. The block that std::make_shared<Order> allocates reads "shared Order". */
void append_class(Text *text, const char *class, size_t width);
/* As in "points to a 72-byte block that has been freed". The block must have an offset. */
void append_pointing(Text *text, const BlockReport *block);
/* As in "the header of the block at 0x5590c0 was overwritten, and the block before it is …". */
void append_damage(Text *text, const BlockReport *block);

/* Whether the block is what a failed virtual call was made on, so that one sentence tells both. */
bool block_explains_call(const CrashReport *crash);
/* The sentence for crash.block or crash.requested, if there is one. */
void append_heap_verdict(Text *line, const CrashReport *crash);
/* That and what to do next, as lines of a report's summary. */
void write_heap_verdict(Terminal terminal, const CrashReport *crash);
