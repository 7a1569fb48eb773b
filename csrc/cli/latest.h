/* --latest: the newest crash that systemd-coredump has. */
#pragma once

#include "cli/job.h"

/* `match` is a pid, a path, a name, a journal's FIELD=VALUE, or empty. Returns a descriptor of the
 * core, if need be after a wait; or -1. */
int open_latest_core(const char *match, Host *host, Error *error);
