/* The memory from which the engine reads why a process aborted. */
#pragma once

#include "preload/handler/keeper.h"

void keep_cause(Keeper *keeper);
