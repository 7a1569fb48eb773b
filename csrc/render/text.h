/* The report as text. It leads with the answer. */
#pragma once

#include "render/terminal.h"
#include "report/source.h"

/* `excerpt` may be NULL. */
void render_report(Terminal terminal, const Report *report, bool show_all, const Excerpt *excerpt);
/* The cause and the warnings, without the stacks. */
void render_summary(Terminal terminal, const Report *report);
