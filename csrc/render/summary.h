/* The first lines of a report: why the process died, and which bug that is. */
#pragma once

#include "model/report.h"
#include "render/terminal.h"

void write_summary(Terminal terminal, const Report *report);