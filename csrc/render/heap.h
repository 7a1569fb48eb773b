/* The result of `gdbext heap`: the answers if there are any, and else the census. */
#pragma once

#include "render/terminal.h"
#include "report/heap_survey.h"

void render_heap(Terminal terminal, const Survey *survey, bool show_all);
void render_heap_json(const Survey *survey, Text *text);
