/* What systemd-coredump writes to the journal, also as `coredumpctl info` shows it. */
#pragma once

#include "log/open_traces.h"

bool read_systemd_line(Scanner *scanner);
