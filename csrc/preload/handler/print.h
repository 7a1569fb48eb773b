/* The lines that tell of a crash. docs/handler.md specifies them. */
#pragma once

#include "preload/handler/crash.h"

void print_crash(Crash *crash);
