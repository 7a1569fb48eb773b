/* Catches the signals of a crash, and passes them on. */
#pragma once

#include "preload/handler/settings.h"

/* Not for two threads at once. `settings` must last. Returns 0, or an errno value. */
int signals_install(const Settings *settings);
