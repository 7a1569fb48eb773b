/* Who goes first, when another handler was there before this one? A crash reporter may never
 * return, so it must come second. A runtime recovers from its faults, so it must come first.
 * Nothing tells for sure which a handler is, but the fault and the handler's module give strong
 * hints. */
#pragma once

#include "preload/handler/crash.h"

bool expected_by_previous_handler(Crash *crash);
