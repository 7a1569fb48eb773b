/* Catches the signals of a crash, and passes them on. */
#pragma once

#include <stdbool.h>

/* Not for two threads at once. Returns 0, or an errno value. */
int signals_install(bool sigterm);
