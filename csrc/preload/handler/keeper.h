/* Collects the ranges of memory for a slim core. */
#pragma once

#include "preload/handler/crash.h"

typedef struct {
    Crash *crash;
    SlimRanges *kept;
    bool overflowed;
} Keeper;

/* These take what is readable, so an address may be wild. */
void keep(Keeper *keeper, uintptr_t address, size_t size);
void keep_range(Keeper *keeper, SlimRange range);
void keep_string(Keeper *keeper, uintptr_t address);
