/* The Java frames of a HotSpot JVM's crashed thread, so that its bugs can be told apart. For the
 * other threads there is jhsdb. See languages/languages.c. */
#pragma once

#include "model/analysis.h"
#include "unwind/unwinder.h"

MUST_USE bool jvm_detect(Analysis *analysis, Unwinder *unwinder, Error *error);
const Location **jvm_name_frames(Analysis *analysis, const Stack *stack);
void jvm_release(Analysis *analysis);
