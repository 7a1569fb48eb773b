/* Node and the JVM, whose engine lies between a crash and the function of JavaScript or Java that
 * led to it. */
#pragma once

#include "model/report.h"

/* Gives the engine's frames roles such that the fingerprint reaches that function, if it has a
 * name. */
void blame_hosted_function(Frames *frames, const ModuleReports *modules, Kind kind);
/* Whether it has none, and the engine's frames say nothing of the bug. */
bool hides_hosted_function(const Frames *frames, const ModuleReports *modules, Kind kind);
