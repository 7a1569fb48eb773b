/* What a frame's row says: its name, remarks, and an aside. */
#pragma once

#include "model/report.h"

/* Its function, or what is known in its stead. */
void append_frame_name(Text *text, const Report *report, const Frame *frame);
/* How it was found, and before that its module. */
void append_remarks(Text *remarks, const Report *report, const Frame *frame, bool with_module);
/* The other functions that it is within or may be, with their names folded to `name_width`. */
void append_aside(Text *aside, const Frame *frame, size_t name_width);
