/* The table of `gdbext modules`. */
#pragma once

#include "model/report.h"

void render_modules(Text *text, const Report *report);
