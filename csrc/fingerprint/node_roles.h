/* Node, whose engine lies between a crash and the JavaScript function that led to it. */
#pragma once

#include "model/report.h"

/* Gives the engine's frames roles such that the fingerprint reaches that function, if it has a
 * name. */
void blame_javascript(Frames *frames, const ModuleReports *modules);
