/* Unwind rules from ARM32's .ARM.exidx in memory. */
#pragma once

#include "preload/handler/cfi.h"

bool index_find_rules(const Module *module, uintptr_t address, Rules *rules);
